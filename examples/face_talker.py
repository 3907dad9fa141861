"""Turn toward whoever speaks, once they have finished.

Usage: face_talker.py [DEVICE [MOUNTING]] [--array NAME|FILE], with the mounting in degrees.
"""

import typer

import robaudio

CLOSE_ENOUGH = 10  # degrees


def turn(degrees: float) -> None:
    """Put your robot's command here. Positive is to the left."""
    print(f"turn {degrees:+.0f}°", flush=True)


def main(
    device: str | None = typer.Argument(None),
    mounting: float = typer.Argument(0.0),
    array: str | None = None,
) -> None:
    with robaudio.listen(device, array=array, mounting=mounting) as stream:
        print("listening", flush=True)
        still_since = 0.0
        for utterance in stream.utterances():
            # A bearing from before the last turn points the wrong way. NaN means there is none.
            if utterance.start >= still_since and abs(utterance.azimuth) > CLOSE_ENOUGH:
                turn(utterance.azimuth)
                still_since = stream.time


if __name__ == "__main__":
    app = typer.Typer(add_completion=False)
    app.command(context_settings={"ignore_unknown_options": True})(main)  # -90 is no option
    app()
