"""Feed the cleaned audio to a streaming keyword spotter. Needs: pip install pocketsphinx

Usage: spot_keyword.py [DEVICE [PHRASE]] [--array NAME|FILE], in lower-case English words.
"""

import typer
from pocketsphinx import Decoder

import robaudio


def main(
    device: str | None = typer.Argument(None),
    phrase: str = typer.Argument("hello robot"),
    array: str | None = None,
) -> None:
    spotter = Decoder(keyphrase=phrase, kws_threshold=1e-20, samprate=16000)
    spotter.start_utt()
    with robaudio.listen(device, array=array) as stream:
        print("listening", flush=True)
        for chunk in stream:
            if pcm := chunk.pcm16.tobytes():  # a chunk may hold events alone
                spotter.process_raw(pcm)
            if spotter.hyp():
                print(f"{chunk.time:6.1f} s {phrase}", flush=True)
                spotter.end_utt()
                spotter.start_utt()


if __name__ == "__main__":
    typer.run(main)
