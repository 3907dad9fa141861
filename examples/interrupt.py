"""Let the robot speak until somebody interrupts it. This plays aloud.

Usage: interrupt.py FILE [DEVICE [LOUDSPEAKER]] [--array NAME|FILE]; the robot says the file.
"""

import soundfile
import typer

import robaudio


def main(
    file: str,
    device: str | None = typer.Argument(None),
    speaker: str | None = typer.Argument(None),
    array: str | None = None,
) -> None:
    voice, rate = soundfile.read(file)
    with robaudio.listen(device, array=array, speaker=speaker) as stream:
        said = stream.play(voice, rate, interruptible=True)  # its own echo does not count
        print("speaking", flush=True)
        said.wait()
        ending = "interrupted" if said.interrupted else "finished"
        print(f"{ending} at {said.seconds_played:.1f} s", flush=True)


if __name__ == "__main__":
    typer.run(main)
