import numpy as np
import pytest
from virtual_audio import virtual_audio

from robaudio.cli import main
from robaudio.core.settings import Settings
from robaudio.live.devices.discovery import Device, holder, input_format
from robaudio.live.raw import capture_raw

RESPEAKER = "ReSpeaker 4 Mic Array (UAC1.0): USB Audio (hw:2,0)"


def test_a_known_array_is_recognised_and_opened_in_its_format():
    settings, rate, n_channels = input_format(Device("", RESPEAKER, None, [48000]), Settings())
    assert (settings.array, rate, n_channels) == ("respeaker-usb", 16000, 6)


def test_a_given_spacing_wins_over_a_recognised_profile():
    given = Settings(spacing=0.05, channels=(1, 3))
    assert input_format(Device("", RESPEAKER, 6, [16000]), given) == (given, 16000, 6)


@pytest.mark.parametrize(
    ("settings", "n_channels"), [({}, 2), ({"channels": (4, 1)}, 5), ({"echo_channel": 0}, 3)]
)
def test_a_device_of_any_format_is_opened_with_the_channels_needed(settings, n_channels):
    assert input_format(Device("", "", None, [16000]), Settings(**settings))[2] == n_channels


def test_the_program_that_holds_a_card_is_named(tmp_path):
    files = {
        "asound/cards": " 2 [ArrayUAC10     ]: USB-Audio - ReSpeaker 4 Mic Array (UAC1.0)\n",
        "asound/card2/pcm0c/sub0/status": "state: RUNNING\nowner_pid   : 812\n",
        "asound/card2/pcm0p/sub0/status": "closed\n",
        "812/comm": "arecord\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    for query in ("respeaker", RESPEAKER):
        assert holder("input", query, tmp_path) == "arecord (process 812)"
    assert holder("output", "respeaker", tmp_path) is None
    assert holder("input", "UMA-8", tmp_path) is None


def test_devices_lists_names(audio, capsys):
    assert main(["devices"]) == 0
    names = {line.split()[0] for line in capsys.readouterr().out.splitlines()}
    assert {"microphone", "loudspeaker"} <= names


def test_raw_capture_has_the_devices_own_rate_and_channels(compiled):
    levels = np.float32([0.1, 0.2, 0.3, 0.4, 0.5, 0.6])
    with virtual_audio(48000, 6) as audio:
        audio.play(np.tile(levels, (20 * 48000, 1)))
        capture = capture_raw("microphone", 1, Settings())
    assert (capture.rate, capture.audio.shape) == (48000, (48000, 6))
    np.testing.assert_array_equal(capture.audio[-1], levels)


@pytest.mark.parametrize(
    ("name", "message"), [("nothing", "choose one of .*'microphone'"), ("speak", "could be")]
)
def test_a_wrong_name_gets_the_right_ones(audio, name, message):
    with pytest.raises(ValueError, match=message):
        capture_raw(name, 1, Settings())
