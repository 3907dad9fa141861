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
        stream.play(voice, rate)  # its echo is cancelled, so the robot does not interrupt itself
        print("speaking", flush=True)
        for chunk in stream:
            if any(event["type"] == "speech_start" for event in chunk.events):
                stream.stop_playing()
                print(f"interrupted at {chunk.time:.1f} s", flush=True)
                break
            if not stream.playing:
                print("finished", flush=True)
                break


if __name__ == "__main__":
    typer.run(main)
