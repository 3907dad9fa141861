"""Word errors of two recognisers from Hugging Face, and the transcripts to count them against."""

import functools
from collections.abc import Callable
from pathlib import Path

import jiwer
import numpy as np
import torch
import transformers

from robaudio.core.constants import RATE

MODELS = {"whisper": "openai/whisper-base", "wav2vec2": "facebook/wav2vec2-base-960h"}
transformers.logging.set_verbosity_error()


@functools.cache
def _whisper_processor() -> transformers.WhisperProcessor:
    return transformers.AutoProcessor.from_pretrained(MODELS["whisper"])


def normalise(text: str) -> str:
    return _whisper_processor().tokenizer.normalize(text)


@functools.cache
def recogniser(name: str) -> Callable[[np.ndarray], str]:
    processor = transformers.AutoProcessor.from_pretrained(MODELS[name])
    is_whisper = name == "whisper"
    kind = transformers.AutoModelForSpeechSeq2Seq if is_whisper else transformers.AutoModelForCTC
    model = kind.from_pretrained(MODELS[name])

    @torch.inference_mode()
    def transcribe(audio: np.ndarray) -> str:
        inputs = processor(
            audio * 0.05 / (audio.std() + 1e-9), sampling_rate=RATE, return_tensors="pt"
        )
        if is_whisper:
            tokens = model.generate(inputs.input_features, language="en", max_new_tokens=90)
            return normalise(processor.decode(tokens[0], skip_special_tokens=True))
        return normalise(processor.decode(model(inputs.input_values).logits[0].argmax(-1)))

    return transcribe


def transcript_of(path: Path) -> str:
    """From `transcripts.tsv` beside the file: a file's name, a tab and its text on each line."""
    lines = path.with_name("transcripts.tsv").read_text().splitlines()
    texts = {Path(name).stem: text for name, text in (line.split("\t") for line in lines)}
    return normalise(texts[path.stem])


def word_errors(said: str, heard: str) -> tuple[int, int]:
    """(errors, words); capped at the number of words, so that one hallucination cannot dominate."""
    words = len(said.split())
    return min(round(jiwer.wer(said, heard) * words), words), words
