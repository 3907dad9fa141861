import numpy as np
import pytest
from pystoi import stoi
from scipy import signal

import robaudio
from robaudio.core.constants import HOP, RATE
from robaudio.pipeline.echo.canceller import Canceller, cancel, configure_canceller
from robaudio.simulation import Room, pair, play, si_sdr
from robaudio.simulation.robot import PERSON_AZIMUTH, TalkingRobot, first_syllable

LENGTH, SETTLED = 12 * RATE, 5 * RATE
PAIR = pair()


def run(heard, reference, **settings):
    front = robaudio.FrontEnd(**settings)
    chunk = front.process(heard, reference)
    return np.concatenate([chunk.speech, front.flush().speech]), chunk


def cancelled(heard, reference, lead=0):
    """The microphones as they leave the canceller."""
    canceller = Canceller()
    configure_canceller(canceller, HOP, heard.shape[1])
    hops = heard.reshape(-1, HOP, heard.shape[1]).transpose(0, 2, 1).astype(np.float32, order="C")
    for incoming, played in zip(hops, reference.reshape(-1, HOP), strict=True):
        cancel(canceller, incoming, np.stack([played, 0 * played]), lead)
    return np.concatenate(hops, axis=1).T


def starts(chunk):
    return [event["time"] for event in chunk.events if event["type"] == "speech_start"]


def reduction(heard, output, start=SETTLED, stop=None):
    return 20 * np.log10(heard[start:stop, 0].std() / output[start:stop].std())


def talking_robot(seed=0, rt60=0.45, positions=PAIR):
    return TalkingRobot(np.random.default_rng(seed), Room(rt60=rt60), positions)


@pytest.fixture(scope="module")
def reference(speech):
    """The one voice at hand, a fifth faster so that it is not the person's too."""
    faster = np.interp(np.arange(0, len(speech) - 1, 1.2), np.arange(len(speech)), speech)
    return np.resize(np.roll(faster, 3 * RATE), LENGTH).astype(np.float32)


@pytest.fixture(scope="module")
def parts(reference, speech):
    """The echo with the room's noise; the person; and the person's early sound."""
    robot = talking_robot()
    return robot.echo(reference) + robot.noise(LENGTH), *robot.person(np.resize(speech, LENGTH))


@pytest.mark.parametrize(
    ("rt60", "place", "settings"),
    [
        (0.3, {"delay": 0.0}, {}),
        (0.6, {"delay": 0.296, "distance": 0.4}, {}),
        (0.45, {"clipping": 1.0}, {}),
        (0.45, {"drift": 100e-6}, {}),
        (0.45, {"drift": -100e-6}, {}),
        (0.45, {}, {"low_latency": True}),
        (0.45, {}, {"suppressor": "subtraction"}),
        (0.45, {}, {"channels": (0,)}),
    ],
)
def test_the_robot_alone_is_removed_and_never_speaks(reference, rt60, place, settings):
    robot = talking_robot(1, rt60)
    heard = robot.echo(reference, **place) + robot.noise(LENGTH)
    output, chunk = run(heard, reference, **settings)
    assert reduction(heard, output) > 45
    assert not starts(chunk)
    assert np.isnan(chunk.azimuth).all()


@pytest.mark.parametrize("settings", [{}, {"low_latency": True}, {"suppressor": "subtraction"}])
def test_a_person_is_understood_through_the_echo(reference, parts, settings):
    echo, person, target = parts
    output, _ = run(echo + person, reference, **settings)
    assert stoi(target[SETTLED:], (echo + person)[SETTLED:, 0], RATE) < 0.4
    assert stoi(target[SETTLED:], output[SETTLED:], RATE) > 0.75


def test_a_person_is_understood_with_drifting_clocks(reference, parts):
    robot, (_, person, target) = talking_robot(2), parts
    output, _ = run(robot.echo(reference, drift=100e-6) + robot.noise(LENGTH) + person, reference)
    assert stoi(target[SETTLED:], output[SETTLED:], RATE) > 0.7


@pytest.mark.parametrize("echo_gain", [0.0, 0.01, 0.1])
def test_a_faint_or_absent_echo_does_not_cost_the_person(reference, parts, echo_gain):
    echo, person, target = parts
    heard = person + talking_robot().noise(LENGTH)
    plain, output = run(heard, None)[0], run(heard + echo_gain * echo, reference)[0]
    scores = [si_sdr(target[SETTLED:], each[SETTLED:]) for each in (plain, output)]
    assert scores[1] > scores[0] - 1.5


@pytest.mark.parametrize("settings", [{}, {"low_latency": True}, {"suppressor": "subtraction"}])
def test_an_interruption_starts_speech_within_300_ms(reference, parts, settings):
    echo, person, _ = parts
    onset = first_syllable(person, 8 * RATE)
    _, chunk = run(echo + person * (np.arange(LENGTH) >= onset)[:, None], reference, **settings)
    assert 0 <= starts(chunk)[0] - onset / RATE < 0.3


@pytest.mark.parametrize(
    ("place", "gain"),
    [({"distance": 0.3, "azimuth": 10.0}, 1), ({"delay": 0.15}, 1), ({}, 3)],
    ids=["moved", "later", "louder"],
)
def test_a_changed_path_is_learned_within_two_seconds(reference, parts, place, gain):
    robot, change = talking_robot(3), 6 * RATE
    heard = gain * robot.echo(reference, **place) + robot.noise(LENGTH)
    heard[:change] = parts[0][:change]
    output, chunk = run(heard, reference)
    assert reduction(heard, output, change + 2 * RATE, change + 3 * RATE) > 35
    assert gain > 1 or not starts(chunk)


def test_changed_reflections_are_learned_though_the_direct_sound_stays(reference):
    robot, change = talking_robot(), 6 * RATE
    before = robot.echo(reference, clipping=1.0)
    reflections = play(np.roll(reference, 800), robot.room.tail(robot.rng, robot.positions))
    after = 0.85 * before + 0.3 * before.std() / reference.std() * reflections
    heard = np.concatenate([before[:change], after[change:]]) + robot.noise(LENGTH)
    left = cancelled(heard, reference)[:, 0]
    assert reduction(heard, left, change + 2 * RATE, change + 3 * RATE) > 22


def test_a_scrape_on_the_second_microphone_does_not_spoil_its_filter(reference, parts):
    heard = parts[0].copy()
    heard[6 * RATE :][: RATE // 4, 1] += np.random.default_rng(0).normal(0, 0.2, RATE // 4)
    left = cancelled(heard, reference)[7 * RATE : 8 * RATE].std(axis=0)
    assert left[1] < 1.5 * left[0]


@pytest.mark.parametrize("drift", [0.0, 100e-6])
def test_the_path_is_kept_through_a_pause(reference, drift):
    robot, resumes = talking_robot(4), LENGTH + 20 * RATE
    played = np.concatenate([reference, np.zeros(20 * RATE, np.float32), reference[: 2 * RATE]])
    heard = robot.echo(played, drift=drift) + robot.noise(len(played))
    output, chunk = run(heard, played)
    assert reduction(heard, output, resumes) > 35
    assert not starts(chunk)


def test_the_bearing_is_the_persons(reference, parts):
    echo, person, _ = parts
    _, chunk = run(echo + person, reference)
    assert np.nanmedian(chunk.azimuth[SETTLED // 256 :]) == pytest.approx(PERSON_AZIMUTH, abs=10)


def test_microphones_beyond_the_pair_do_not_point_at_the_robot(reference, speech):
    settings = robaudio.Settings(array="respeaker-usb")
    microphones = settings.microphones(6)
    robot = talking_robot(5, positions=microphones.positions)
    device = np.zeros((LENGTH, 6), np.float32)
    sound = robot.echo(reference) + robot.person(np.resize(speech, LENGTH))[0] + robot.noise(LENGTH)
    device[:, microphones.channels], device[:, microphones.echo_channel] = sound, reference
    _, chunk = run(device, None, array="respeaker-usb")
    assert np.nanmedian(chunk.azimuth[SETTLED // 256 :]) == pytest.approx(PERSON_AZIMUTH, abs=15)


def test_every_microphone_is_cancelled(reference):
    angles = np.arange(7) * 2 * np.pi / 7
    robot = talking_robot(6, positions=0.04 * np.stack([np.cos(angles), np.sin(angles)], 1))
    heard = robot.echo(reference) + robot.noise(LENGTH)
    left = cancelled(heard, reference, lead=4)
    assert (left[SETTLED:].std(axis=0) < 0.06 * heard[SETTLED:].std(axis=0)).all()


def test_a_silent_reference_changes_nothing(parts):
    person = parts[1][: 3 * RATE]
    assert np.array_equal(run(person, np.zeros(len(person)))[0], run(person, None)[0])


def test_without_a_suppressor_the_microphone_is_untouched(reference, parts):
    output, chunk = run(parts[0], reference, suppressor="none")
    np.testing.assert_allclose(output, parts[0][:, 0], atol=1e-6)
    assert not starts(chunk)


@pytest.mark.parametrize(("heard_gain", "played_gain"), [(1e-3, 1), (1, 1e-3), (10, 1e-2)])
def test_levels_do_not_matter(reference, parts, heard_gain, played_gain):
    heard = (parts[0] + parts[1])[: 7 * RATE]
    usual, _ = run(heard, reference[: 7 * RATE])
    output, _ = run(heard_gain * heard, played_gain * reference[: 7 * RATE])
    assert si_sdr(usual[SETTLED:], output[SETTLED:]) > 20


def test_block_sizes_do_not_matter(reference, parts):
    heard, played, front = parts[0][: 2 * RATE], reference[: 2 * RATE], robaudio.FrontEnd()
    cuts = np.sort(np.random.default_rng(0).integers(0, len(heard), 100))
    blocks = zip(np.split(heard, cuts), np.split(played, cuts), strict=True)
    output = np.concatenate([front.process(*block).speech for block in blocks])
    assert np.array_equal(output, run(heard, played)[1].speech)


@pytest.mark.parametrize("dead", [0, 1])
def test_one_working_microphone_is_enough(reference, parts, dead):
    heard = parts[0].copy()
    heard[:, dead] = 0
    output, _ = run(heard, reference)
    assert reduction(parts[0], output) > 40


@pytest.mark.parametrize("damage", [np.nan, np.inf, 1e30, 1e-30, 0.0, 0.5])
@pytest.mark.parametrize("in_reference", [False, True])
def test_it_recovers_from_damaged_samples(reference, parts, damage, in_reference):
    heard, played = parts[0].copy(), reference.copy()
    (played if in_reference else heard)[4 * RATE : 4 * RATE + 600] = damage
    output, _ = run(heard, played)
    assert np.isfinite(output).all()
    assert reduction(heard, output, 6 * RATE) > 35


def test_a_muted_microphone_stays_silent_and_nothing_fades_into_denormals(reference, parts):
    front = robaudio.FrontEnd()
    front.process(parts[0], reference)
    assert not front.process(0 * parts[0], reference).speech[RATE:].any()
    fading = np.logspace(0, -30, LENGTH, dtype=np.float32)
    front.process(parts[0] * fading[:, None], reference * fading)

    def floats(record):
        for name in record.dtype.names:
            field = np.asarray(record[name])
            if field.dtype.names:
                yield from floats(field)
            elif field.dtype == np.float32:
                yield name, np.abs(field)

    for name, sizes in (
        *floats(front._chain.common.echo.canceller),
        *floats(front._chain.common.echo.residual),
    ):
        assert np.all((sizes == 0) | (sizes >= np.finfo(np.float32).tiny)), name
        assert np.isfinite(sizes).all(), name


def test_the_person_keeps_their_phase_between_the_microphones(reference, parts):
    echo, person, _ = parts
    crossed = [
        signal.csd(*both[SETTLED:].T, nperseg=128)[1][3:32]  # 375 Hz to 4 kHz
        for both in (person, cancelled(echo + person, reference))
    ]
    assert np.abs(np.angle(crossed[1] / crossed[0])).mean() < 0.03  # radians
