"""Each example as a user runs it, on a virtual microphone."""

import io
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy import signal
from virtual_audio import virtual_audio, wait_until

from robaudio import simulation

RATE = 16000
EXAMPLES = Path(__file__).parents[2] / "examples"

pytestmark = pytest.mark.skipif(not shutil.which("pulseaudio"), reason="no pulseaudio")


def needs(module):
    reason = f"no {module}: pip install '.[examples]'"
    return pytest.mark.skipif(not find_spec(module), reason=reason)


needs_espeak = pytest.mark.skipif(not shutil.which("espeak-ng"), reason="no espeak-ng")


def synthesised(text):
    wav = subprocess.check_output(["espeak-ng", "--stdout", "-s", "140", "-v", "en-us", text])
    voice, rate = soundfile.read(io.BytesIO(wav))
    return signal.resample_poly(voice, RATE, rate)


@pytest.fixture
def audio():
    with virtual_audio() as audio:
        yield audio


@pytest.fixture
def start(audio, tmp_path):
    """Runs an example. It gives a function that waits for a pattern in what the example prints."""

    def start(name, *arguments):
        path = tmp_path / "printed"
        with path.open("w") as file:
            command = sys.executable, EXAMPLES / name, *arguments
            process = audio.spawn(*command, stdout=file, stdin=subprocess.DEVNULL)

        def printed(pattern):
            def found():
                running, text = process.poll() is None, path.read_text()
                match = re.search(pattern, text, re.IGNORECASE | re.DOTALL)
                assert match or running, text
                return match

            try:
                return wait_until(found, 240)  # time for a download, or a cold compile
            finally:
                print(path.read_text())

        printed("listening|speaking")
        return printed

    return start


@pytest.fixture(scope="module")
def sentence(speech):
    """He was not an ill-disposed young man."""
    return speech[-3 * RATE :]


def in_a_room(voice, azimuth, snr=20):
    """With room noise for long enough afterwards to close an utterance."""
    voice, room = np.pad(voice, (RATE // 2, RATE)), simulation.Room(rt60=0.25)
    rng = np.random.default_rng(0)
    return simulation.scene(rng, voice, snr=snr, azimuth=azimuth, distance=0.7, room=room).mixture


@needs("transformers")
def test_whisper_transcribes_the_talker(audio, start, sentence):
    printed = start("transcribe.py", "microphone", "openai/whisper-tiny")
    audio.play(in_a_room(sentence, 30))
    printed(r"he was not.*young man")


@needs("transformers")
@needs_espeak
def test_the_whole_loop_turns_answers_and_is_interrupted_by_the_person_alone(
    audio, start, sentence
):
    heard = audio.record("feed.monitor")
    printed = start(
        "converse.py", "microphone", "microphone_feed", "--model", "openai/whisper-tiny"
    )
    audio.play(np.random.default_rng(0).normal(0, 3e-4, (120 * RATE, 2)))  # the room's own noise
    audio.play(in_a_room(sentence, 30, snr=40)).wait()
    first = printed(r"turn to (\S+)°\ntalker \d: he was not.*young man.*?\n")
    assert float(first[1]) == pytest.approx(30, abs=15)

    wait_until(
        lambda: heard()[-2 * RATE :][: RATE // 2].std() > 0.02, 60
    )  # it has answered for 2 s
    assert printed(".*")[0].count("turn to") == 1
    audio.play(in_a_room(sentence, -40, snr=40)[RATE // 2 :])
    second = printed(r"interrupted after (\S+) s\nturn to (\S+)°")
    assert float(second[1]) > 1.5
    assert float(second[2]) == pytest.approx(-40, abs=15)


@needs("pocketsphinx")
def test_the_spotter_fires_on_its_phrase_and_not_before(audio, start, sentence):
    printed = start("spot_keyword.py", "microphone", "young man")
    audio.play(in_a_room(sentence[: 2 * RATE], 0)).wait()
    assert printed(".*")[0] == "listening\n"
    audio.play(in_a_room(sentence[3 * RATE // 2 :], 0))
    printed(r"s young man")


def test_the_robot_turns_to_the_talker_in_its_own_frame(audio, start, sentence):
    swapped = '{"positions": [[0, 0], [0.0215, 0]], "pair": [1, 0]}'
    printed = start("face_talker.py", "microphone", "-90", "--array", swapped)
    audio.play(in_a_room(sentence, 30))
    assert float(printed(r"turn (\S+)°")[1]) == pytest.approx(-120, abs=15)


@needs("openwakeword")
@needs_espeak
def test_the_robot_turns_to_who_says_the_wake_word_while_another_talks(audio, start, speech):
    printed = start("wake_word.py", "microphone")
    other = speech[: 6 * RATE] / speech.std()
    word = synthesised("hey jarvis")
    word = np.pad(word / word.std(), (3 * RATE, 3 * RATE - len(word)))
    audio.play(in_a_room(other, 50) + in_a_room(word, -40, snr=40))
    assert float(printed(r"hey_jarvis from talker \d\nturn (\S+)°")[1]) == pytest.approx(
        -40, abs=15
    )


def test_a_person_interrupts_the_robot_and_its_own_echo_does_not(
    audio, start, speech, sentence, tmp_path
):
    voice = 0.5 * signal.resample_poly(np.tile(speech[: 7 * RATE], 5), 5, 6)  # another pitch
    soundfile.write(tmp_path / "answer.wav", voice, RATE)
    heard = audio.record("feed.monitor")
    audio.play(np.random.default_rng(0).normal(0, 3e-4, (40 * RATE, 2)))  # the room's own noise
    printed = start("interrupt.py", tmp_path / "answer.wav", "microphone", "microphone_feed")

    alone = len(heard()) + 3 * RATE
    wait_until(lambda: len(heard()) > alone)
    assert heard()[-2 * RATE :].std() > 0.3 * voice.std()
    assert printed(".*")[0] == "speaking\n"

    audio.play(in_a_room(sentence, 40, snr=40)[RATE // 2 :])
    printed("interrupted")
