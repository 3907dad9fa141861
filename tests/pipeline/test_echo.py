import numpy as np
import pytest
from pystoi import stoi
from scipy import signal
from talking_robot import (
    CLIPPED,
    LENGTH,
    REFERENCE,
    SETTLED,
    VOICE,
    echo_of,
    interrupting,
    parts,
    reduction,
    run,
    starts,
    subtracted,
    talking_robot,
)

import robaudio
from robaudio.core.constants import RATE
from robaudio.simulation import loudspeaker, play, si_sdr
from robaudio.simulation.robot import PERSON_AZIMUTH

MODES = [{}, {"low_latency": True}, {"suppressor": "subtraction"}]
FAULTS = [loudspeaker.lopsided_clipping, loudspeaker.rattle, *loudspeaker.UNTRAINED]


def through(*faults):
    return loudspeaker.through(np.random.default_rng(0), REFERENCE, *faults)


@pytest.mark.parametrize(
    ("place", "settings"),
    [
        ({"rt60": 0.3, "delay": 0.0}, {}),
        ({"rt60": 0.6, "delay": 0.5, "distance": 0.4}, {}),
        ({"delay": 1.0}, {}),
        ({"played": REFERENCE}, {}),
        ({"drift": 100e-6}, {}),
        ({"drift": -200e-6}, {}),
        ({"delay": 0.7}, {"low_latency": True}),
        ({}, {"suppressor": "subtraction"}),
        ({}, {"channels": (0,)}),
    ],
)
def test_the_robot_alone_is_removed_from_its_first_word_and_never_speaks(place, settings):
    heard = echo_of(seed=1, **place)
    output, chunk = run(heard, REFERENCE, **settings)
    assert reduction(heard, output, 0) > 46
    assert reduction(heard, output) > 55
    assert not chunk.events or [event["type"] for event in chunk.events] == ["device"]
    assert np.isnan(chunk.azimuth).all()


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_loudspeaker_is_removed_and_can_be_interrupted(fault):
    echo, (person, onset) = echo_of(through(fault)), interrupting()
    output, chunk = run(echo + person, REFERENCE)
    assert reduction(echo, output, 3 * RATE, round(onset * RATE) - 1000) > 55
    assert 0 <= starts(chunk)[0] - onset < (0.5 if fault is loudspeaker.crossover else 0.3)


@pytest.mark.parametrize(
    ("faults", "least"),
    [
        ([loudspeaker.lopsided_clipping], 33),
        ([loudspeaker.lopsided_sigmoid], 30),
        ([loudspeaker.weak_motor, loudspeaker.stiff_suspension], 25),
    ],
)
def test_distortion_is_subtracted(faults, least):
    heard = echo_of(through(*faults))
    assert reduction(heard, subtracted(heard, REFERENCE)[:, 0], 7 * RATE) > least


def test_random_loudspeakers_range_from_clean_to_bad():
    rng, reference = np.random.default_rng(0), REFERENCE[:RATE]
    played = [loudspeaker.random_loudspeaker(rng, reference) for _ in range(20)]
    assert [each.std() for each in played] == pytest.approx([reference.std()] * 20, rel=1e-3)
    linear = [signal.coherence(reference, each)[1][4:64].mean() for each in played]
    assert min(linear) < 0.9 < 0.99 < max(linear)


@pytest.mark.parametrize("settings", MODES)
def test_a_person_is_understood_through_the_echo(settings):
    echo, person, target = parts()
    output, _ = run(echo + person, REFERENCE, **settings)
    assert stoi(target[SETTLED:], (echo + person)[SETTLED:, 0], RATE) < 0.4
    assert stoi(target[SETTLED:], output[SETTLED:], RATE) > 0.75


def test_a_person_is_understood_with_drifting_clocks():
    _, person, target = parts()
    output, _ = run(echo_of(seed=2, drift=100e-6) + person, REFERENCE)
    assert stoi(target[SETTLED:], output[SETTLED:], RATE) > 0.75


def test_drift_is_followed_past_the_range_of_the_search():
    played = np.tile(REFERENCE, 5)
    heard = echo_of(played, delay=1.035, drift=450e-6)
    output, chunk = run(heard, played)
    assert chunk.hops["echo"]["delay"][-1] == pytest.approx(1.035 + 0.004 + 60 * 450e-6, abs=0.002)
    assert reduction(heard, output, -SETTLED) > 55
    assert not chunk.events


@pytest.mark.parametrize("echo_gain", [0.0, 0.01, 0.1])
def test_a_faint_or_absent_echo_does_not_cost_the_person(echo_gain):
    echo, person, target = parts()
    heard = person + talking_robot().noise(LENGTH)
    plain, output = run(heard, None)[0], run(heard + echo_gain * echo, REFERENCE)[0]
    scores = [si_sdr(target[SETTLED:], each[SETTLED:]) for each in (plain, output)]
    assert scores[1] > scores[0] - 1.5


def test_a_person_who_was_talking_first_is_not_cut_off():
    echo, person, _ = parts()
    echo, reference = np.pad(echo, ((2 * RATE, 0), (0, 0))), np.pad(REFERENCE, (2 * RATE, 0))
    output, chunk = run((echo[:LENGTH] + 10 * person)[:SETTLED], reference[:SETTLED])
    assert len(starts(chunk)) == 1
    assert abs(reduction(10 * person, output, 2 * RATE, 3 * RATE)) < 6


def test_an_answer_just_after_the_robot_keeps_its_first_sound():
    (person, onset), played = interrupting(), REFERENCE * (np.arange(LENGTH) < 7.3 * RATE)
    quiet, first = 10 * person + talking_robot().noise(LENGTH), round(onset * RATE)
    outputs = run(quiet, None)[0], run(quiet + talking_robot().echo(played), played)[0]
    alone, answering = (each[first:][: RATE // 16].std() for each in outputs)
    assert answering > 0.7 * alone


@pytest.mark.parametrize("settings", MODES)
def test_an_interruption_starts_speech_within_300_ms(settings):
    person, onset = interrupting()
    _, chunk = run(parts()[0] + person, REFERENCE, **settings)
    assert 0 <= starts(chunk)[0] - onset < 0.3


def test_barge_in_sets_how_soon_a_faint_voice_interrupts():
    heard = parts()[0] + 0.3 * interrupting()[0]
    times = [min(starts(run(heard, REFERENCE, barge_in=b)[1]), default=12) for b in (0, 0.5, 1)]
    assert times[0] >= times[1] >= times[2] > 8
    assert times[0] > times[2]


def test_clatter_starts_no_more_speech_while_the_robot_talks():
    robot, knocks = talking_robot(8), np.zeros(LENGTH)
    knocks[RATE :: RATE // 3] = 1
    times = np.arange(RATE // 8) / RATE
    ring = sum(np.sin(2 * np.pi * f * times) for f in (930, 2210, 3470)) * np.exp(-35 * times)
    clatter = 3 * robot.person(signal.oaconvolve(knocks, ring)[:LENGTH])[0]
    silent = starts(run(clatter + robot.noise(LENGTH), None)[1])
    assert len(starts(run(clatter + parts()[0], REFERENCE)[1])) <= len(silent)


@pytest.mark.parametrize(
    ("place", "gain"),
    [({"distance": 0.3, "azimuth": 10.0}, 1), ({"delay": 0.15}, 1), ({}, 3)],
    ids=["moved", "later", "louder"],
)
def test_a_changed_path_is_learned_within_two_seconds(place, gain):
    heard, change = gain * echo_of(seed=3, **place), 6 * RATE
    heard[:change] = parts()[0][:change]
    output, chunk = run(heard, REFERENCE)
    assert reduction(heard, output, change + 2 * RATE, change + 3 * RATE) > 45
    assert not starts(chunk)


def test_changed_reflections_are_learned_though_the_direct_sound_stays():
    robot, change = talking_robot(), 6 * RATE
    before = robot.echo(REFERENCE)
    reflections = play(np.roll(REFERENCE, 800), robot.room.tail(robot.rng, robot.positions))
    after = 0.85 * before + 0.3 * before.std() / REFERENCE.std() * reflections
    heard = np.concatenate([before[:change], after[change:]]) + robot.noise(LENGTH)
    left = subtracted(heard, REFERENCE)[:, 0]
    assert reduction(heard, left, change + 2 * RATE, change + 3 * RATE) > 22


def test_a_scrape_on_the_second_microphone_does_not_spoil_its_filter():
    heard = parts()[0].copy()
    heard[6 * RATE :][: RATE // 4, 1] += np.random.default_rng(0).normal(0, 0.2, RATE // 4)
    left = subtracted(heard, REFERENCE)[7 * RATE : 8 * RATE].std(axis=0)
    assert left[1] < 1.5 * left[0]


@pytest.mark.parametrize(("drift", "jump"), [(0, 0), (100e-6, 0), (0, -320), (0, 25), (0, 4000)])
def test_the_path_is_kept_between_sentences_even_if_the_delay_jumps(drift, jump):
    resumes = LENGTH + 8 * RATE
    played = np.concatenate([REFERENCE, np.zeros(8 * RATE, np.float32), REFERENCE[: 2 * RATE]])
    heard = echo_of(played, seed=4, drift=drift)
    heard[resumes - RATE :] = np.roll(heard, jump, axis=0)[resumes - RATE :]
    left, second_half = subtracted(heard, played)[:, 0], resumes + jump + RATE // 2
    assert reduction(heard, left, second_half, second_half + RATE // 2) > 25
    assert not starts(run(heard, played)[1])


def test_the_bearing_is_the_persons():
    echo, person, _ = parts()
    _, chunk = run(echo + person, REFERENCE)
    assert np.nanmedian(chunk.azimuth[SETTLED // 256 :]) == pytest.approx(PERSON_AZIMUTH, abs=10)


def test_every_microphone_of_a_ring_is_cancelled():
    microphones = robaudio.Settings(array="uma-8").microphones(8)
    robot, device = talking_robot(5, positions=microphones.positions), np.zeros((LENGTH, 8))
    device[:, microphones.channels] = robot.echo(CLIPPED) + robot.noise(LENGTH)
    left = subtracted(device, REFERENCE, array="uma-8")[SETTLED:, :7]
    assert (left.std(axis=0) < 0.03 * device[SETTLED:, microphones.channels].std(axis=0)).all()
    device[:, microphones.channels] += robot.person(VOICE)[0]
    _, chunk = run(device, REFERENCE, array="uma-8")
    assert np.nanmedian(chunk.azimuth[SETTLED // 256 :]) == pytest.approx(PERSON_AZIMUTH, abs=15)


def test_without_a_suppressor_the_microphone_is_untouched():
    output, chunk = run(parts()[0], REFERENCE, suppressor="none")
    np.testing.assert_allclose(output, parts()[0][:, 0], atol=1e-6)
    assert not starts(chunk)


@pytest.mark.parametrize(("heard_gain", "played_gain"), [(1e-3, 1), (1, 1e-3), (10, 1e-2)])
def test_levels_do_not_matter(heard_gain, played_gain):
    heard = (parts()[0] + parts()[1])[: 7 * RATE]
    usual, _ = run(heard, REFERENCE[: 7 * RATE])
    output, _ = run(heard_gain * heard, played_gain * REFERENCE[: 7 * RATE])
    assert si_sdr(usual[SETTLED:], output[SETTLED:]) > 20


@pytest.mark.parametrize("dead", [0, 1])
def test_one_working_microphone_is_enough(dead):
    heard = parts()[0].copy()
    heard[:, dead] = 0
    output, _ = run(heard, REFERENCE)
    assert reduction(parts()[0], output) > 55


@pytest.mark.parametrize("damage", [np.nan, np.inf, 1e30, 1e-30, 0.0, 0.5])
@pytest.mark.parametrize("in_reference", [False, True])
def test_it_recovers_from_damaged_samples(damage, in_reference):
    heard, played = parts()[0][: 8 * RATE].copy(), REFERENCE[: 8 * RATE].copy()
    (played if in_reference else heard)[4 * RATE : 4 * RATE + 600] = damage
    output, _ = run(heard, played)
    assert np.isfinite(output).all()
    assert reduction(heard, output, 6 * RATE) > 35


def test_a_muted_microphone_stays_silent_and_nothing_fades_into_denormals():
    front, echo = robaudio.FrontEnd(), parts()[0]
    front.process(echo, REFERENCE)
    assert not front.process(0 * echo, REFERENCE).speech[RATE:].any()
    fading = np.logspace(0, -30, LENGTH, dtype=np.float32)
    front.process(echo * fading[:, None], REFERENCE * fading)

    def floats(record):
        for name in record.dtype.names:
            field = np.asarray(record[name])
            if field.dtype.names:
                yield from floats(field)
            elif field.dtype == np.float32:
                yield name, np.abs(field)

    state = front._chain.common.echo
    for name, sizes in (*floats(state.canceller), *floats(state.residual)):
        assert np.all((sizes == 0) | (sizes >= np.finfo(np.float32).tiny)), name
        assert np.isfinite(sizes).all(), name


def test_the_person_keeps_their_phase_between_the_microphones():
    echo, person, _ = parts()
    crossed = [
        signal.csd(*both[SETTLED:, :2].T, nperseg=128)[1][3:32]  # 375 Hz to 4 kHz
        for both in (person, subtracted(echo + person, REFERENCE))
    ]
    assert np.abs(np.angle(crossed[1] / crossed[0])).mean() < 0.03  # radians
