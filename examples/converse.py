"""The whole loop: turn to a person, transcribe, answer, and be interrupted. This plays aloud.

Needs espeak-ng, and: pip install transformers torch
Usage: converse.py [DEVICE [LOUDSPEAKER]] [--array NAME|FILE] [--model NAME|FOLDER]
"""

import io
import subprocess

import soundfile
import typer
from transformers import pipeline

import robaudio


def main(
    device: str | None = typer.Argument(None),
    speaker: str | None = typer.Argument(None),
    array: str | None = None,
    model: str = "openai/whisper-base",
) -> None:
    whisper, answer = pipeline("automatic-speech-recognition", model), None
    with robaudio.listen(device, speaker=speaker, array=array) as stream:
        print("listening", flush=True)
        for utterance in stream.utterances():
            if answer and answer.interrupted:
                print(f"interrupted after {answer.seconds_played:.1f} s", flush=True)
            print(f"turn to {utterance.azimuth:+.0f}°", flush=True)  # then call stream.set_heading
            text = whisper({"raw": utterance.speech, "sampling_rate": 16000})["text"].strip()
            print(f"talker {utterance.talker}: {text}", flush=True)
            reply = f"I heard you say: {text} You can interrupt me at any time, just by talking."
            wav = subprocess.check_output(["espeak-ng", "--stdout"], input=reply.encode())
            answer = stream.play(*soundfile.read(io.BytesIO(wav)), interruptible=True)


if __name__ == "__main__":
    typer.run(main)
