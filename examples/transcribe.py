"""Print each utterance as Whisper hears it. Needs: pip install transformers torch

Usage: transcribe.py [DEVICE [MODEL]]. The model is a folder, or is downloaded from Hugging Face.
"""

import sys

from transformers import pipeline

import robaudio


def main(device: str | None = None, model: str = "openai/whisper-base") -> None:
    whisper = pipeline("automatic-speech-recognition", model)
    with robaudio.listen(device) as stream:
        print("listening", flush=True)
        # Speech keeps being captured while Whisper thinks, so no utterance is cut or lost.
        for utterance in stream.utterances():
            text = whisper({"raw": utterance.speech, "sampling_rate": 16000})["text"]
            print(f"{utterance.start:6.1f} s {utterance.azimuth:+4.0f}° {text.strip()}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
