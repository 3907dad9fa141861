"""Turn toward whoever speaks, once they have finished.

Usage: face_talker.py [DEVICE [MOUNTING]], with the array's mounting angle in degrees.
"""

import sys

import robaudio

CLOSE_ENOUGH = 10  # degrees


def turn(degrees: float) -> None:
    """Put your robot's command here. Positive is to the left."""
    print(f"turn {degrees:+.0f}°", flush=True)


def main(device: str | None = None, mounting: str = "0") -> None:
    with robaudio.listen(device, mounting=float(mounting)) as stream:
        print("listening", flush=True)
        still_since = 0.0
        for utterance in stream.utterances():
            # A bearing from before the last turn points the wrong way. NaN means there is none.
            if utterance.start >= still_since and abs(utterance.azimuth) > CLOSE_ENOUGH:
                turn(utterance.azimuth)
                still_since = stream.time


if __name__ == "__main__":
    main(*sys.argv[1:])
