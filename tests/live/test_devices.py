import os
import signal
import sys
from pathlib import Path
from subprocess import PIPE

import numpy as np
import pytest
from virtual_audio import virtual_audio, wait_until

import robaudio
from robaudio.cli import main
from robaudio.core.settings import Settings
from robaudio.live.devices import cards, supervisor
from robaudio.live.devices.cards import holder
from robaudio.live.devices.discovery import Device, Worker, input_format
from robaudio.live.raw import capture_raw

RESPEAKER = "ReSpeaker 4 Mic Array (UAC1.0): USB Audio (hw:2,0)"


def test_a_known_array_is_recognised_and_opened_in_its_format():
    settings, rate, n_channels = input_format(Device("", RESPEAKER, None, [48000]), Settings())
    assert (settings.array, rate, n_channels) == ("respeaker-usb", 16000, 6)


@pytest.mark.parametrize(
    ("name", "array", "rate"),
    [
        ("seeed2micvoicec: 1f000a4000.i2s-tlv320aic3x-hifi (hw:0,0)", "respeaker-2mic-hat", 16000),
        ("Pico Microphone: USB Audio (hw:1,0)", "pico-pair", 48000),
    ],
)
def test_the_hat_and_the_pico_are_recognised(name, array, rate):
    settings, *layout = input_format(Device(name, name, 2, [16000, 48000]), Settings())
    assert (settings.array, *layout) == (array, rate, 2)


@pytest.mark.parametrize("spacing", [0.05, 0.0215])
def test_a_given_spacing_wins_over_a_recognised_profile(spacing):
    given = Settings(spacing=spacing, channels=(1, 3))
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
    assert holder("input", RESPEAKER.replace("hw:2", "hw:1"), tmp_path) is None
    assert holder("output", "respeaker", tmp_path) is None
    assert holder("input", "UMA-8", tmp_path) is None


def test_devices_lists_names(audio, capsys):
    assert main(["devices"]) == 0
    names = {line.split()[0] for line in capsys.readouterr().out.splitlines()}
    assert {"microphone", "loudspeaker", "pulse:feed.monitor", "pulse:loudspeaker"} <= names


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


def on_card(number):
    return RESPEAKER.replace("hw:2", f"hw:{number}")


def test_a_missing_card_is_not_replaced_by_its_twin(tmp_path):
    assert cards.match([on_card(1)], on_card(2)) == []
    rivals = cards.rivals_of(on_card(2), [on_card(1), on_card(2)], tmp_path)
    assert cards.match_again([on_card(1)], on_card(2), rivals, tmp_path) == []
    assert cards.match_again([on_card(1), on_card(3)], on_card(2), rivals, tmp_path) == [on_card(3)]


def test_twins_that_exchange_numbers_are_told_apart_by_their_usb_sockets(tmp_path):
    def plug(*sockets):
        (tmp_path / "asound").mkdir(exist_ok=True)
        (tmp_path / "asound/cards").write_text(
            "".join(
                f" {number} [ArrayUAC10     ]: USB-Audio - ReSpeaker 4 Mic Array (UAC1.0)\n"
                f"                      SEEED ReSpeaker at usb-0000:01:00.0-{socket}, full speed\n"
                for number, socket in enumerate(sockets, 1)
            )
        )
        return [on_card(number) for number in range(1, len(sockets) + 1)]

    plug("1.1", "1.2")
    rivals = cards.rivals_of(on_card(2), [on_card(2)], tmp_path)  # the twin is busy, so unlisted
    assert cards.match_again(plug("1.1"), on_card(2), rivals, tmp_path) == []
    assert cards.match_again(plug("1.2", "1.1"), on_card(2), rivals, tmp_path) == [on_card(1)]
    assert cards.match_again(plug("1.1", "1.4"), on_card(2), rivals, tmp_path) == [on_card(2)]


def add_alsa_devices(audio, **definitions):
    with (audio.folder / "alsa.conf").open("a") as file:
        file.writelines(f'\npcm."{name}" {{ {body} }}' for name, body in definitions.items())


def test_a_device_without_inputs_is_called_that(audio):
    add_alsa_devices(audio, amplifier="type asym playback.pcm loudspeaker")
    with pytest.raises(OSError, match="'amplifier' has no inputs"):
        capture_raw("amplifier", 1, Settings())


def test_a_crash_in_the_devices_process_is_quoted(audio, monkeypatch, tmp_path):
    crash = "import os, sys; print('driver: out of DMA memory', file=sys.stderr); os.abort()"
    (tmp_path / "sounddevice.py").write_text(crash)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(OSError, match=r"Abort.*driver: out of DMA memory"):
        capture_raw("microphone", 1, Settings())


def test_a_crash_while_it_runs_is_named_and_survived(audio):
    with robaudio.listen("microphone", suppressor="none", duration=30) as stream:
        (client,) = audio.listed("source-outputs")
        os.kill(int(client["properties"]["application.process.id"]), signal.SIGSEGV)
        told = (event for chunk in stream for event in chunk.events if "kind" in event)
        assert "Segmentation fault" in next(told)["message"]
        assert next(told)["state"] == "connected"


def test_a_fork_exits_at_once_and_does_not_keep_the_microphone_of_a_killed_parent(audio):
    program = """if True:
        import os, sys, threading, robaudio
        stream = robaudio.listen("microphone", microphone=True, suppressor="none")
        if not os.fork():
            threading.Event.wait = lambda *_: os._exit(1)
            sys.exit()
        print(os.wait()[1], flush=True)
        os.fork()
        sys.stdin.read()
    """
    parent = audio.spawn(sys.executable, "-c", program, stdin=PIPE, stdout=PIPE)
    assert parent.stdout.readline() == b"0\n"
    streams = audio.listed("source-outputs") + audio.listed("sink-inputs")
    ours = [s["properties"] for s in streams if "robaudio.stream" in s["properties"]]
    workers = {properties["application.process.id"] for properties in ours}
    assert len(workers) == 2
    parent.kill()

    def survivors():
        """Of the workers' sessions, which hold all that they started."""
        stats = (read(path).rpartition(")")[2].split() for path in Path("/proc").glob("*/stat"))
        return [stat for stat in stats if stat and stat[3] in workers and stat[0] != "Z"]

    wait_until(lambda: not survivors())


def read(path):
    try:
        return path.read_text()
    except OSError:
        return ""


def test_on_macos_the_input_buffer_is_one_block(monkeypatch):
    assert supervisor.input_buffering(0.008) == (0.5, 62)
    monkeypatch.setattr(sys, "platform", "darwin")
    assert supervisor.input_buffering(0.008) == (0.008, 1)


def test_on_macos_a_dead_workers_group_may_refuse_the_signal(audio, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "killpg", refuse)
    with Worker("input", "microphone") as worker:
        assert worker.find().name == "microphone"
