import dataclasses
import itertools
import json
import math
import re

import numpy as np
import pytest

from robaudio.core.geometry import load_profile, profile_names, recognise, save_profile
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
        ({"version": 3}, "version is 3"),
        ({"pair": [1, 0]}, "channels 1, 2, 3"),
        ({"n_channels": 3}, "0 to 2"),
        ({"positions": {"1": [20, 0], "2": [-20, 0]}}, "not millimetres"),
        ({"positions": OWN["positions"] | {"3": [0, 30]}}, "microphone 3 .* not millimetres"),
        ({"positions": OWN["positions"] | {"3": [0, 0, 30]}}, "microphone 3 .* not millimetres"),
        ({"positions": {"1": [0, 0, 0], "2": [0, 0, 0.04]}}, "seen from above"),
        ({"positions": [1, 2]}, r"microphone 0 must be \[x, y\]"),
        ({"positions": {"left": [0, 0]}}, 'a channel number, not "left"'),
        ({"positions": None}, "needs .positions"),
        ({"pair": [1, 2.5]}, "pair must be"),
        ({"rate": 48}, "8000 to 192000"),
        ({"mounting": "left"}, "degrees"),
        ({"echo_chanel": 0}, "use echo_channel"),
    ],
)
def test_a_bad_profile_is_refused(tmp_path, change, words):
    (path := tmp_path / "head.json").write_text(json.dumps(OWN | change))
    with pytest.raises(ValueError, match=words):
        load_profile(str(path))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (b'{"positions": {"0": [0, 0], "0": [0.1, 0]}}', "'0' twice"),
        (b'{"positions": [[0, 0], [0.1, 0]],\n "pair": [0 1]}', "line 2, column 13"),
        (b'{"title": "t\xeate"}', "UTF-8"),
        (b"", "line 1"),
    ],
)
def test_a_file_that_is_not_json_is_refused_with_the_place(tmp_path, text, words):
    (path := tmp_path / "head.json").write_bytes(text)
    with pytest.raises(ValueError, match=words):
        load_profile(str(path))


def test_junk_in_any_field_never_shows_pythons_wording():
    junk = ["", "x", -1, 1e400, 0.5, True, [], [[]], [None], [["a", "b"]], {}, {"0": 1}, 10**400]
    fields = [*OWN, "mounting", "rate", "sample_format", "device_names", "title"]
    messages = []
    for field, value in itertools.product(fields, junk):
        try:
            Settings(array=OWN | {field: value})
        except ValueError as error:
            messages.append(str(error))
    python = r"object|literal|unpack|convert|argument|iterable|sequence|NoneType|\(\)"
    assert len(messages) > 80
    assert [message for message in messages if re.search(python, message)] == []


TRIANGLE = [[0.02, 0], [-0.02, 0], [0, 0.03]]


@pytest.mark.parametrize(
    "typed",
    [
        {"version": 1, "n_channels": 3, "positions": dict(enumerate(TRIANGLE)), "pair": [0, 1]},
        {"positions": [[x, y, 1.2] for x, y in TRIANGLE]},
        {"positions": [{"x": x, "y": y} for x, y in TRIANGLE], "pair": "0, 1"},
        {"positions": [[str(x), str(y)] for x, y in TRIANGLE], "n_channels": 3.0},
        {"positions": np.array(TRIANGLE), "pair": (np.int64(0), np.int64(1))},
        TRIANGLE,
        np.array(TRIANGLE),
    ],
)
def test_a_profile_as_people_type_it(typed, tmp_path):
    settings = Settings(array=typed)
    assert settings.microphones(3).positions == ((0, 0), (0.04, 0), (0.02, 0.03))
    assert {Settings(**json.loads(json.dumps(settings.keywords())))} == {settings}
    (path := tmp_path / "head.json").write_text(settings.array, encoding="utf-16")
    assert Settings(array=path).microphones(3) == settings.microphones(3)


def test_a_list_of_positions_skips_channels_that_are_no_microphones():
    array = {"positions": [None, *TRIANGLE], "echo_channel": 4}
    assert Settings(array=array).profile.n_channels == 5
    assert Settings(array=array).microphones(5).channels == (1, 2, 3)


@pytest.mark.parametrize(("mounting", "version"), [(None, 1), (0.0, 2), (-45.0, 2)])
def test_a_saved_profile_loads_again_and_only_a_mounting_needs_version_2(
    mounting, version, tmp_path
):
    path = tmp_path / "head.json"
    profile = dataclasses.replace(load_profile("respeaker-usb"), name=str(path), mounting=mounting)
    save_profile(profile, path)
    assert load_profile(str(path)) == profile
    assert json.loads(path.read_text())["version"] == version
    assert Settings(array=profile).microphones(6) == Settings(array=path).microphones(6)


@pytest.mark.parametrize("name", ["respeaker-usb", "uma-8", "ps-eye"])
def test_with_a_mounting_every_pair_puts_a_talker_at_the_same_azimuth(name):
    profile = dataclasses.replace(load_profile(name), mounting=40.0)

    def leads(microphones, azimuth):
        """Metres by which each channel is nearer than the lowest one."""
        angle = math.radians(azimuth - microphones.mounting)
        assert math.cos(angle) > 0 or not microphones.in_a_line  # a line reports its front only
        along = np.array(microphones.positions) @ [math.sin(angle), math.cos(angle)]
        along = along[np.argsort(microphones.channels)]
        return along - along[0]

    own = Settings(array=profile, mounting=10).microphones(8)
    assert own.mounting == 50
    for pair in itertools.permutations(profile.positions, 2):
        other = Settings(array=profile, channels=pair, mounting=10).microphones(8)
        assert leads(other, 75) == pytest.approx(leads(own, 75), abs=1e-7)


def test_without_a_mounting_zero_is_the_chosen_pairs_broadside():
    assert Settings(array="respeaker-usb", channels=(3, 2)).microphones(6).mounting == 0
    assert Settings(array="ps-eye", channels=(1, 2)).microphones(4).channels[:2] == (1, 2)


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
