import numpy as np
import pytest
from simulated_devices import RATE, Devices, last_reference, tone_delay, tones, worst_click

from robaudio.live.realtime.guard import CEILING


def delay_of(devices):
    return tone_delay(*devices.run(2))


@pytest.mark.parametrize(("drift", "rate"), [(1e-4, 16000), (-1e-4, 16000), (3e-4, 48000)])
def test_drifting_clocks_give_no_clicks_and_no_growing_delay(drift, rate):
    devices = Devices(drift, output_rate=rate)
    devices.run(2)
    baseline = delay_of(devices)
    played, _ = devices.run(0.04 / abs(drift))  # left alone, they would slip by 40 ms
    assert worst_click(played, rate) < 1e-3
    assert abs(delay_of(devices) - baseline) < 0.02
    assert devices.engine.monitor.dropped == 0


def test_devices_on_one_clock_stay_sample_for_sample():
    devices = Devices()
    devices.run(20)  # the margin settles on the jitter
    baseline = delay_of(devices)
    devices.run(60)
    assert abs(delay_of(devices) - baseline) < 1e-6


@pytest.mark.parametrize("stalled", ["engine", "output", "input", "input output engine"])
def test_delay_is_back_at_its_baseline_a_second_after_a_stall(stalled):
    devices = Devices()
    devices.run(2)
    baseline = delay_of(devices)
    devices.run(2.4, stalled=stalled)
    devices.run(1)
    played, times = devices.run(2)
    assert abs(tone_delay(played, times) - baseline) < 0.01
    assert worst_click(played) < 1e-3
    if "input" not in stalled:
        assert 2.3 < devices.engine.monitor.dropped < 3


def test_playback_gets_over_a_short_loss_that_the_input_did_not_flag():
    devices = Devices()
    devices.run(2)
    devices.run(0.08, stalled="input")  # longer than the margin
    devices.run(1.2)
    played, _ = devices.run(2)
    assert worst_click(played) < 1e-3
    assert played.std() > 0.2


def test_playback_fades_in_and_is_peak_limited():
    played, _ = Devices(gain=20).run(0.48)
    start = np.flatnonzero(played)[0]
    assert np.abs(played[start : start + RATE // 25]).max() < 0.1
    assert 0.6 < np.abs(played).max() < CEILING + 0.01


def room_loop(loop_gain, saturation, seconds):
    """Each hop that is played is heard 64 ms later, through an amplifier that saturates."""
    devices, random, air = Devices(), np.random.default_rng(0), np.zeros(1024)

    def heard(times):
        return loop_gain * np.clip(air[:256], -saturation, saturation) + random.normal(0, 1e-3, 256)

    for _ in range(round(seconds / 0.016)):
        air = np.concatenate([air, devices.run(0.016, heard)[0]])[-1024:]
    return np.abs(air).max(), devices.engine.guard.volume


@pytest.mark.parametrize(("loop_gain", "saturation"), [(1.3, 1), (3, 1), (10, 1), (2, 0.2)])
def test_a_howl_is_turned_down_until_it_stops(loop_gain, saturation):
    peak, volume = room_loop(loop_gain, saturation, 10)
    assert volume * loop_gain < 1
    assert peak < 0.02


def test_speech_a_steady_tone_and_a_ramp_are_not_taken_for_a_howl(speech):
    loud = 0.95 * speech / np.abs(speech).max()
    for source in (lambda times: loud[np.rint(times * RATE).astype(int)], tones, lambda t: t / 12):
        devices = Devices()
        devices.run(10, source)
        assert devices.engine.guard.volume == 1


@pytest.mark.parametrize("drift", [1e-4, -1e-4])
def test_the_reference_stays_just_ahead_of_what_the_loudspeaker_fetches(drift):
    devices, leads = Devices(drift, output_rate=48000, lane="reference"), []
    timeline = devices.output.blocks.reshape(-1)
    for _ in range(2):
        devices.run(240)
        click = int(devices.output.state.moved) + 4800
        timeline[click % len(timeline)] = 1
        seen, start = [], devices.periods * 0.016
        for _ in range(16):
            devices.run(0.016)
            seen.append(last_reference(devices.offline.chain))
        leads.append(click / 48000 / (1 + drift) - start - np.concatenate(seen).argmax() / RATE)
    # With the devices' own delays added, an echo follows its reference by 0 to 300 ms.
    assert min(leads) > 0
    assert max(leads) < 0.05
