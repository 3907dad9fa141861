"""What ICA and dereverberation each add: the chain with their adaptation held still."""

from collections import defaultdict

import numpy as np
from material import FAMILIES, Material, arguments
from measuring import print_table
from rooms import ARRAYS, as_heard_by

import robaudio
from robaudio.simulation import si_sdr

NEVER_IDLE = -1  # a handover in this state is given no job
PARTS = {
    "ICA, against a fixed null ahead": lambda chain: chain.common.ica,
    "dereverberation": lambda chain: chain.dereverberation,
}


def score(case, array: str, suppressor: str, held=None) -> float:
    audio = as_heard_by(array, case.sound)
    settings = {**ARRAYS[array], "suppressor": suppressor, "mode": "listen"}
    front = robaudio.FrontEnd(input_channels=audio.shape[1], **settings)
    if held:
        held(front._chain).handover.state = NEVER_IDLE
    speech = front.process(audio).speech
    return si_sdr(case.target[: len(speech)], speech)


def main() -> None:
    gains = defaultdict(lambda: defaultdict(list))
    for case in Material(arguments(__doc__).parse_args()).cases():
        for suppressor in "learned", "subtraction":
            for array in ARRAYS:
                whole = score(case, array, suppressor)
                for part, held in PARTS.items():
                    gain = whole - score(case, array, suppressor, held)
                    gains[part, suppressor, array][case.family].append(gain)
    rows = (
        [*key, *(f"{np.mean(each):.2f}" for each in by_family.values())]
        for key, by_family in sorted(gains.items())
    )
    print_table(["SI-SDR added (dB) by", "suppressor", "array", *FAMILIES], rows)


if __name__ == "__main__":
    main()
