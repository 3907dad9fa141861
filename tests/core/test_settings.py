import dataclasses

import numpy as np
import pytest

from robaudio.core.limits import check_rate
from robaudio.core.settings import Settings


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"spaceing": 0.02}, "use spacing"),
        ({"spacing": 21.5}, "0.005 to 0.3 metres"),
        ({"spacing": float("nan")}, "spacing"),
        ({"channels": (1, 1)}, "different"),
        ({"channels": (0, 1.5)}, "channels"),
        ({"channels": "-1,0"}, "channels"),
        ({"talkers": 5}, "1 to 4"),
        ({"ignore": [110]}, "pairs of angles"),
        ({"ignore": "110-160"}, "110:160"),
        ({"sensitivity": 2}, "0 to 1"),
        ({"mode": "loud"}, "asr, listen"),
        ({"gain": True}, "auto or"),
        ({"low_latency": "no"}, "true or false"),
        ({"array": "nonesuch"}, "ps-eye"),
        ({"array": "ps-eye", "spacing": 0.03}, "not both"),
        ({"array": "respeaker-usb", "channels": (0, 1)}, "1, 2, 3, 4"),
        ({"channels": (0, 1), "echo_channel": 1}, "is a microphone"),
    ],
)
def test_a_bad_setting_names_its_remedy(given, words):
    with pytest.raises(ValueError, match=words):
        Settings(**given)


def test_any_junk_is_accepted_cleanly_or_refused_with_a_value_error():
    junk = ["", "x", "1,2", b"\xff", -1, 10**400, np.inf, 1j, [], [[0]], {}, np.arange(2), object()]
    accepted = 0
    for field in dataclasses.fields(Settings):
        for value in junk:
            try:
                settings = Settings(**{field.name: value})
            except ValueError:
                continue
            accepted += 1
            assert Settings(**settings.keywords()) == settings
    assert 0 < accepted < 20


def test_text_and_values_mean_the_same_and_are_frozen():
    settings = Settings(channels="2, 1", gain="-3", echo_channel="5")
    assert settings == Settings(channels=[2, 1], gain=-3, echo_channel=np.int64(5))
    with pytest.raises(dataclasses.FrozenInstanceError):
        settings.gain = 0


@pytest.mark.parametrize(
    "sectors", ["110:160,-30:-10", [110, 160, -30, -10], np.array([[110, 160], [-30, -10]])]
)
def test_sectors_as_text_a_flat_list_or_pairs(sectors):
    assert Settings(ignore=sectors).ignore == ((110, 160), (-30, -10))


def test_choosing_microphones():
    assert Settings().microphones(1).channels == (0,)
    assert Settings(echo_channel=0).microphones(3).channels == (1, 2)
    assert Settings(channels=(3, 1), spacing=0.05).microphones(4).spacing == 0.05
    unknown = Settings(echo_channel=1).microphones(12)
    assert (unknown.channels, unknown.placed) == ((0, 2, 3, 4, 5, 6, 7, 8), False)
    with pytest.raises(ValueError, match="no channel 2"):
        Settings(channels=(1, 2)).microphones(2)
    with pytest.raises(ValueError, match="6-channel firmware"):
        Settings(array="respeaker-usb").microphones(1)


@pytest.mark.parametrize("rate", [0, 7999, 384000, 16000.5, float("nan"), "16000"])
def test_rates_past_the_limits(rate):
    with pytest.raises(ValueError, match="8000 to 192000"):
        check_rate(rate)
