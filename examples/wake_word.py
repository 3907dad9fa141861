"""Listen to each talker for a wake word, and turn to the one who said it.

Needs: pip install "openwakeword<0.5", whose models are for non-commercial use.
Usage: wake_word.py [DEVICE [WORD]] [--array NAME|FILE] [--mounting DEGREES]
"""

import numpy as np
import openwakeword
import typer

import robaudio

STEP = 1280  # samples that openWakeWord takes at a time
LEAD_IN = 8 * STEP  # a newcomer is found a moment after they begin


class Spotter:
    """One talker's ear: a model keeps the last two seconds of one voice."""

    def __init__(self, word: str, earlier: np.ndarray) -> None:
        self.model = openwakeword.Model([openwakeword.models[word]["model_path"]])
        self.waiting, self.awake = earlier, False

    def wakes(self, pcm16: np.ndarray) -> bool:
        self.waiting, woke = np.append(self.waiting, pcm16), False
        while len(self.waiting) >= STEP:
            step, self.waiting = np.split(self.waiting, [STEP])
            score = max(self.model.predict(step).values())
            woke |= score > 0.5 and not self.awake
            self.awake = score > (0.1 if self.awake else 0.5)
        return woke


def turn(degrees: float) -> None:
    """Put your robot's command here, and tell `stream.set_heading` how far the array has turned."""
    print(f"turn {degrees:+.0f}°", flush=True)


def main(
    device: str | None = typer.Argument(None),
    word: str = typer.Argument("hey_jarvis", help=", ".join(openwakeword.models)),
    array: str | None = None,
    mounting: float = 0.0,
) -> None:
    spotters: dict[int, Spotter] = {}
    earlier = np.zeros(LEAD_IN, np.int16)
    with robaudio.listen(device, array=array, mounting=mounting) as stream:
        print("listening", flush=True)
        for chunk in stream:
            if not len(chunk.speech):  # a chunk may hold events alone
                continue
            spotters = {t.id: spotters.get(t.id) or Spotter(word, earlier) for t in chunk.talkers}
            for talker in chunk.talkers:
                if spotters[talker.id].wakes(talker.pcm16):
                    print(f"{chunk.time:6.1f} s {word} from talker {talker.id}", flush=True)
                    turn(talker.azimuth)
            earlier = np.append(earlier, chunk.pcm16)[-LEAD_IN:]


if __name__ == "__main__":
    typer.run(main)
