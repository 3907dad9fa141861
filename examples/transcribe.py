"""Print each utterance as Whisper hears it. Needs: pip install transformers torch

Usage: transcribe.py [DEVICE [MODEL]] [--array NAME|FILE]
The model is a folder, or is downloaded from Hugging Face.
"""

import typer
from transformers import pipeline

import robaudio


def main(
    device: str | None = typer.Argument(None),
    model: str = typer.Argument("openai/whisper-base"),
    array: str | None = None,
) -> None:
    whisper = pipeline("automatic-speech-recognition", model)
    with robaudio.listen(device, array=array) as stream:
        print("listening", flush=True)
        # Speech keeps being captured while Whisper thinks, so no utterance is cut or lost.
        for utterance in stream.utterances():
            text = whisper({"raw": utterance.speech, "sampling_rate": 16000})["text"]
            print(f"{utterance.start:6.1f} s {utterance.azimuth:+4.0f}° {text.strip()}", flush=True)


if __name__ == "__main__":
    typer.run(main)
