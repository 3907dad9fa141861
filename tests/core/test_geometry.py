import itertools
import json
import math

import pytest

from robaudio.core.geometry import load_profile, profile_names, recognise
from robaudio.core.settings import Settings

# Seen from above on a robot that faces +y: right, left, and one further ahead.
OWN = {
    "version": 1,
    "n_channels": 4,
    "positions": {"1": [0.02, 0], "2": [-0.02, 0], "3": [0, 0.03]},
    "pair": [1, 2],
    "echo_channel": 0,
}


@pytest.mark.parametrize(
    ("name", "pair", "millimetres", "in_a_line"),
    [
        ("respeaker-usb", (1, 2), 45, False),
        ("respeaker-xvf3800", (2, 3), 66, False),
        ("respeaker-lite", (0,), 0, True),
        ("respeaker-2mic-hat", (0, 1), 58, True),
        ("ps-eye", (2, 1), 20, True),
        ("uma-8", (3, 2), 42, False),
    ],
)
def test_built_in_pairs(name, pair, millimetres, in_a_line):
    microphones = Settings(array=name).microphones(load_profile(name).n_channels)
    assert microphones.channels[:2] == pair
    assert round(1000 * microphones.spacing) == millimetres
    assert microphones.in_a_line == in_a_line


@pytest.mark.parametrize("name", profile_names())
def test_the_frame_of_any_pair_keeps_all_distances(name):
    profile = load_profile(name)
    for pair in itertools.permutations(profile.positions, 2):
        microphones = profile.microphones(pair, None)
        turned = dict(zip(microphones.channels, microphones.positions, strict=True))
        assert turned[pair[1]] == pytest.approx((microphones.spacing, 0))
        for a, b in itertools.combinations(turned, 2):
            distance = math.dist(profile.positions[a], profile.positions[b])
            assert math.dist(turned[a], turned[b]) == pytest.approx(distance, abs=1e-8)


def test_with_the_second_microphone_on_the_left_broadside_is_ahead(tmp_path):
    (path := tmp_path / "head.json").write_text(json.dumps(OWN), encoding="utf-8-sig")
    microphones = Settings(array=path).microphones(4)
    assert microphones.positions == ((0, 0), (0.04, 0), (0.02, 0.03))
    assert microphones.echo_channel == 0


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"version": 2}, "version is 2"),
        ({"pair": [1, 0]}, "channels 1, 2, 3"),
        ({"n_channels": 3}, "0 to 2"),
        ({"positions": {"1": [20, 0], "2": [-20, 0]}}, "metres apart"),
        ({"positions": [1, 2]}, "not an array profile"),
        ({"echo": 0}, "echo"),
    ],
)
def test_a_bad_profile_is_refused(tmp_path, change, words):
    (path := tmp_path / "head.json").write_text(json.dumps(OWN | change))
    with pytest.raises(ValueError, match=words):
        load_profile(str(path))


@pytest.mark.parametrize(
    ("device", "name"),
    [
        ("ReSpeaker 4 Mic Array (UAC1.0): USB Audio (hw:2,0)", "respeaker-usb"),
        ("alsa_input.usb-SEEED_ReSpeaker_4_Mic_Array__UAC1.0_-00.multichannel", "respeaker-usb"),
        ("micArray RAW SPK: USB Audio (hw:1,0)", "uma-8"),
        ("HDA Intel PCH: ALC3246 Analog (hw:0,0)", None),
    ],
)
def test_devices_are_recognised_by_name(device, name):
    assert getattr(recognise(device), "name", None) == name
