"""What depends on the sound server, on real PulseAudio and on real PipeWire."""

import os
import signal
import sys

import numpy as np
import pytest
from virtual_audio import CHANNEL_NAMES, virtual_audio, wait_until

import robaudio
from robaudio.core.settings import Settings
from robaudio.live.devices import sound_server
from robaudio.live.raw import capture_raw

RATE = 16000
PLAIN = {"suppressor": "none", "gain": 0}
HISS = np.random.default_rng(0).normal(0, 0.05, (60 * RATE, 2))
LEVELS = np.float32([0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.03, 0.05])
ARRAY = "usb-SEEED_ReSpeaker_4_Mic_Array__UAC1.0_-00"
AUXILIARY = ",".join(f"aux{n}" for n in range(6))
USB_ORDER = "front-left,front-right,front-center,lfe,rear-left,rear-right"


@pytest.fixture(params=["pulseaudio", "pipewire"])
def audio(request, compiled):
    with virtual_audio(server=request.param) as devices:
        for name in ("PULSE_SOURCE", "PULSE_SINK"):  # the server's own defaults are under test
            devices.variables.pop(name, None), os.environ.pop(name, None)
        devices.make_default("source", "feed.monitor")
        devices.make_default("sink", "loudspeaker")
        yield devices


def plug_array(audio, channels, name=ARRAY):
    """The default source, with a level of its own on each channel. Returns the levels."""
    audio.plug(name, channels)
    audio.make_default("source", f"{name}.monitor")
    levels = LEVELS[: len(channels.split(","))]
    audio.play(np.tile(levels, (30 * RATE, 1)), name, channels)
    return levels


def await_frames(stream, levels):
    """The first that are not silent, well after the start, are exactly these."""
    frames = next(run[-1] for start, run in stream.raw() if start > RATE // 4 and run[-1].any())
    np.testing.assert_allclose(frames, levels, atol=1e-6)


def device_events(stream):
    return (event for chunk in stream for event in chunk.events if "kind" in event)


def test_the_default_source_is_recognised_and_the_settings_show_it(audio):
    levels = plug_array(audio, AUXILIARY)
    with robaudio.listen(suppressor="none", duration=20) as stream:
        await_frames(stream, levels)
    shown = stream.settings
    assert (shown.array, shown.channels, shown.echo_channel) == ("respeaker-usb", (1, 2), 5)
    assert (shown.spacing, shown.gain) == (pytest.approx(0.0453, abs=1e-4), "auto")
    assert Settings(**shown.keywords()) == shown


def test_channels_arrive_in_the_devices_order_whatever_they_are_called(audio):
    for number, (channels, taken) in enumerate(
        [
            (USB_ORDER, None),
            (USB_ORDER, 4),
            ("front-right,front-left", None),
            (f"{CHANNEL_NAMES[6]},rear-center,top-center", None),
        ]
    ):
        levels = plug_array(audio, channels, f"array{number}")
        layout = {"channels": (0, 1), "input_channels": taken, "duration": 20}
        with robaudio.listen(f"pulse:array{number}.monitor", **layout, **PLAIN) as stream:
            await_frames(stream, levels[:taken])


def test_joining_a_server_that_ran_with_long_periods_loses_nothing(audio):
    def lost():
        return capture_raw("pulse:feed.monitor", 0.7, Settings()).lost

    audio.play(HISS)  # with two seconds of buffer
    assert any(lost() == 0 for _ in range(3))  # a busy machine may truly lose some


def test_a_card_profile_with_too_few_channels_gets_its_own_advice(audio):
    plug_array(audio, "front-left,front-right,lfe")
    with pytest.raises(ValueError, match=r"3 of 6 channels.*set-card-profile") as refusal:
        capture_raw(None, 1, Settings())
    assert "firmware" not in str(refusal.value)


def test_a_hats_source_is_recognised_by_its_card(audio):
    properties = "source_properties=alsa.card_name=seeed2micvoicec"
    audio.pactl(
        "load-module", "module-remap-source", "source_name=soc", "master=feed.monitor", properties
    )
    wait_until(lambda: "soc" in audio.pactl("list", "short", "sources"))
    assert capture_raw("pulse:soc", 0.1, Settings()).settings.array == "respeaker-2mic-hat"


def test_an_unknown_source_is_refused_unless_called_stereo(audio, monkeypatch, tmp_path):
    """It then runs through PortAudio, as a sound card does."""
    audio.play(np.tile(np.float32([0.1, 0.2]), (20 * RATE, 1)))
    monkeypatch.setenv("PATH", str(tmp_path))  # without pactl, nothing is known of the server
    with pytest.raises(ValueError, match=r"cannot tell which microphone.*pulseaudio-utils"):
        robaudio.listen(**PLAIN)
    with robaudio.listen(input_channels=2, **PLAIN) as stream:
        wait_until(lambda: next(stream).speech[-1:] == pytest.approx([0.1], abs=1e-3))


def test_no_other_microphone_takes_the_place_of_a_missing_one(audio):
    with pytest.raises(OSError, match=r"cannot find.*no_such_array.*'pulse:feed\.monitor'"):
        capture_raw("pulse:no_such_array", 1, Settings())

    audio.play(HISS)
    levels = plug_array(audio, CHANNEL_NAMES[2], "array")
    with robaudio.listen(duration=30, **PLAIN) as stream:
        await_frames(stream, levels)
        audio.make_default("source", "feed.monitor")
        audio.unplug("array")
        events = device_events(stream)
        assert next(events)["state"] == "lost"
        audio.plug("array", CHANNEL_NAMES[2])
        assert next(events)["state"] == "connected"
    assert np.concatenate([run for _, run in stream.raw()]).min() >= 0  # none of the hiss


def test_our_devices_may_be_made_the_defaults_without_a_loop(audio):
    with robaudio.listen(microphone=True, echo_sink=True, **PLAIN):
        audio.make_default("source", "robaudio")
        audio.make_default("sink", "robaudio_speaker")
        cleaned, spoken = audio.record("robaudio"), audio.record()
        audio.play(HISS)
        audio.play(HISS[:, :1], "robaudio_speaker")
        wait_until(lambda: min(cleaned()[-1000:].std(), spoken()[-1000:].std()) > 0.04)
        with pytest.raises(OSError, match="it leads to robaudio"):
            capture_raw(None, 1, Settings())


def test_the_cleaned_audio_is_a_microphone_until_exit(audio):
    audio.play(HISS)
    command = sys.executable, "-m", "robaudio", "live", "--microphone", "--suppressor", "none"
    for ending in (signal.SIGKILL, signal.SIGTERM):  # the second clears up after the first
        process = audio.spawn(*command, "--gain", 0)
        wait_until(lambda pid=process.pid: f'pid = "{pid}"' in audio.pactl("list", "sink-inputs"))
        heard = audio.record("robaudio")
        wait_until(lambda heard=heard: heard()[-1000:].std() > 0.04)
        process.send_signal(ending)
        process.wait(30)
    assert "robaudio" not in audio.pactl("list", "short", "modules")


def test_the_devices_of_another_user_or_container_are_no_leftovers(audio, monkeypatch):
    def refuse(*_):
        raise PermissionError

    def survives():
        sound_server.remove_leftovers()
        return "robaudio_speaker" in audio.pactl("list", "short", "modules")

    with monkeypatch.context() as patch, sound_server.echo_sink():
        patch.setattr(os, "kill", refuse)
        assert survives()

    marks = {"robaudio.pid": "4999999", "robaudio.namespace": "1"}
    monkeypatch.setattr(sound_server, "owner_marks", lambda: marks)
    with sound_server.echo_sink():
        monkeypatch.undo()
        properties = [f"--property={key}={value}" for key, value in marks.items()]
        stream = audio.spawn("parec", "-d", "robaudio_speaker.monitor", *properties, "/dev/null")
        wait_until(lambda: audio.listed("source-outputs"))
        assert survives()
        stream.kill()
        wait_until(lambda: not survives())
