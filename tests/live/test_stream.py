"""`robaudio.listen` on real PortAudio streams."""

import asyncio
import contextlib
import itertools
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile
from scenes import assert_speech_alternates
from simulated_devices import last_reference, tones, worst_click
from virtual_audio import onset, virtual_audio, wait_until

import robaudio
from robaudio import simulation
from robaudio.diagnosis.latency import busy_program
from robaudio.live import recordings

RATE = 16000
PLAIN = {"suppressor": "none", "gain": 0}
ROOMY = 0.2  # s of buffer, for a test machine that has other things to do


def hiss(seconds):
    return np.random.default_rng(0).normal(0, 0.05, (round(seconds * RATE), 2)).astype(np.float32)


def events_of(chunks, kind):
    return [event for chunk in chunks for event in chunk.events if event["type"] == kind]


def read_until(stream, state, chunks):
    for chunk in stream:
        chunks.append(chunk)
        assert chunk.time < 30
        for event in events_of([chunk], "device"):
            if event["state"] == state:
                return event
    raise AssertionError(f"the stream ended before {state!r}")


def read_for(stream, seconds):
    end, chunks = stream.time + seconds, [next(stream)]
    while chunks[-1].time + len(chunks[-1].speech) / RATE < end:
        chunks.append(next(stream))
    return chunks


def joined(chunks):
    return np.concatenate([chunk.speech for chunk in chunks])


def test_nothing_is_lost_beside_a_busy_program_that_reads_every_5_s(audio, tmp_path):
    count = np.arange(20 * RATE)
    played = np.stack([tones(count / RATE), (count + 1) / 2**20], axis=1).astype(np.float32)
    tap, record, chunks = audio.record(), tmp_path / "raw.wav", []
    routing = {"output": "loudspeaker", "record": record, "buffer": ROOMY}
    with robaudio.listen("microphone", **routing, **PLAIN) as stream:
        chunks += read_for(stream, 1)
        audio.play(played)
        with busy_program():
            for _ in range(4):
                time.sleep(5)
                chunks.append(next(stream))
            chunks += read_for(stream, 1.5)

    raw, _ = soundfile.read(record, dtype="float32")
    start = np.flatnonzero(raw[:, 1])[0]
    np.testing.assert_array_equal(raw[start : start + len(played)], played)
    np.testing.assert_allclose(joined(chunks)[start:][: len(played)], played[:, 0], atol=1e-5)
    assert events_of(chunks, "gap") == []
    output = tap()
    output = output[onset(output) + 100 :][: len(played) - 500]
    assert len(output) == len(played) - 500
    assert worst_click(output) < 1e-3


def test_an_unplugged_microphone_is_told_and_found_again(audio, tmp_path):
    take, record, chunks = tmp_path / "take.wav", tmp_path / "raw.wav", []
    with robaudio.listen("microphone", output=take, record=record, **PLAIN) as stream:
        audio.play(hiss(10))
        chunks += read_for(stream, 1)
        audio.unplug()
        lost = read_until(stream, "lost", chunks)
        time.sleep(0.5)
        audio.plug()
        read_until(stream, "connected", chunks)
        audio.play(hiss(10))
        chunks += read_for(stream, 1)
        elapsed = time.time() - stream.start_time
        assert stream.time == pytest.approx(elapsed, abs=0.2)

    (gap,) = events_of(chunks, "gap")
    assert 0 < lost["time"] - gap["time"] < 1
    assert len(joined(chunks)) / RATE + gap["duration"] == pytest.approx(elapsed, abs=0.3)
    last, first = chunks[-1], round(chunks[-1].time * RATE)
    silent = slice(round(gap["time"] * RATE) + 600, round((gap["time"] + gap["duration"]) * RATE))
    for stored in (soundfile.read(take)[0], soundfile.read(record)[0][:, 0]):
        assert not stored[silent].any()
        assert stored[: silent.start].any()
        np.testing.assert_allclose(stored[first:][: len(last.speech)], last.speech, atol=1e-4)
    assert last.speech.any()


def test_an_unplugged_loudspeaker_costs_no_input(audio):
    chunks = []
    with robaudio.listen("microphone", output="loudspeaker", **PLAIN) as stream:
        audio.play(hiss(20))
        audio.unplug("loudspeaker")
        assert read_until(stream, "lost", chunks)["kind"] == "output"
        audio.plug("loudspeaker")
        read_until(stream, "connected", chunks)
        tap = audio.record()
        wait_until(lambda: np.abs(tap()).max() > 0.1)
    assert all(gap["where"] == "playback" for gap in events_of(chunks, "gap"))


def test_a_microphone_may_appear_after_the_start(audio):
    audio.unplug()
    with robaudio.listen("microphone", **PLAIN) as stream:
        assert read_until(stream, "missing", [])["time"] < 1
        assert stream.statistics().absent == ("microphone",)
        audio.plug()
        audio.play(hiss(10))
        assert joined(read_for(stream, 0.5) + read_for(stream, 1)).any()


def test_a_microphone_that_never_appears_is_an_error(audio):
    with pytest.raises(OSError, match="cannot find"), robaudio.listen("nothing", **PLAIN):
        pass
    with pytest.raises(OSError, match="cannot find"):
        list(robaudio.listen("nothing", wait=0.3, **PLAIN))


def test_closing_on_a_frozen_device_returns_and_leaves_nothing_behind(audio):
    threads, descriptors = threading.active_count(), len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    stream = robaudio.listen("microphone", output="loudspeaker", **PLAIN)
    with audio.frozen():
        read_until(stream, "lost", [])
        stream.close()
    del stream
    wait_until(lambda: threading.active_count() <= threads)
    assert len(os.listdir("/proc/self/fd")) <= descriptors  # noqa: PTH208


def test_an_error_on_a_background_thread_reaches_the_caller(audio, tmp_path, monkeypatch):
    monkeypatch.setattr(recordings, "event_lines", lambda _: 1 / 0)
    stream = robaudio.listen("microphone", events=tmp_path / "events", **PLAIN)
    with pytest.raises(ZeroDivisionError), stream:
        list(stream)


def test_the_named_pair_is_taken_from_many_channels(compiled):
    with virtual_audio(48000, 6) as audio:
        audio.play(np.tile([0.1, 0.2, 0.3, 0.4, 0.5, 0.6], (20 * 48000, 1)))
        with robaudio.listen("microphone", channels=(4, 2), **PLAIN) as stream:
            assert joined(read_for(stream, 1))[-1] == pytest.approx(0.5, abs=1e-3)
            now = stream.statistics()
    assert stream.rate == 48000
    assert now.levels == pytest.approx(20 * np.log10([0.5, 0.3]), abs=0.01)


def test_muting_delivers_and_records_nothing(audio, tmp_path):
    record = tmp_path / "raw.wav"
    with robaudio.listen("microphone", record=record, **PLAIN) as stream:
        audio.play(hiss(20))
        wait_until(lambda: next(stream).speech.any())
        time.sleep(0.3)
        before = stream.time
        stream.muted = True
        start, chunks = stream.time, read_for(stream, 0.5)
        heard, first = joined(chunks), chunks[0].time
        assert heard[: round((before - first - 0.1) * RATE)].all()  # unread, but caught before
        assert not abs(heard[round((start - first + 0.05) * RATE) :]).any()
        end = stream.time
        stream.muted = False
        assert joined(read_for(stream, 0.5)).any()
    assert not soundfile.read(record)[0][round((start + 0.02) * RATE) : round(end * RATE)].any()


def test_played_pieces_join_and_stop_when_told(audio):
    tap, sound = audio.record(), tones(np.arange(30 * 22050) / 22050)
    with robaudio.listen("microphone", buffer=ROOMY, **PLAIN) as stream:
        for piece in np.split(sound, [11111, 15000]):
            stream.play(piece, 22050)
        read_for(stream, 1.5)
        assert stream.playing
        stream.stop_playing()
        read_for(stream, 1)
        assert not stream.playing
        output = tap()
    assert worst_click(output[onset(output) + 200 :][:RATE]) < 1e-3
    assert not output[-RATE // 4 :].any()
    with pytest.raises(ValueError, match="ended"):
        stream.play(sound, 22050)


@pytest.mark.parametrize("through_sink", [False, True])
def test_what_is_played_reaches_the_chain_shortly_before_its_echo(audio, through_sink):
    routing = {"speaker": "microphone_feed", "echo_sink": through_sink}
    with robaudio.listen("microphone", **routing, **PLAIN) as stream:
        chain, sound = stream._runtime.chain, hiss(5)[:, :1]
        read_for(stream, 0.6)
        if through_sink:
            audio.play(sound, "robaudio_speaker")
        else:
            stream.play(sound, RATE)
        chunks = read_for(stream, 1.5)
    chunks += stream
    # The end of the chain's last whole hop of reference, and of what it heard one hop before.
    reference, heard, played = last_reference(chain)[-128:], joined(chunks)[-128:], sound[:, 0]
    places = [np.correlate(played, piece).argmax() for piece in (reference, heard)]
    assert np.corrcoef(played[places[0] :][:128], reference)[0, 1] > 0.5
    assert 0 < (places[0] - chain.hop - places[1]) / RATE < 0.3


def test_the_echo_of_what_is_played_is_cancelled(audio, speech):
    with robaudio.listen("microphone", speaker="microphone_feed", buffer=0.1, gain=0) as stream:
        audio.play(0.01 * hiss(10))
        stream.play(speech, RATE)
        read_for(stream, 4)
        late = read_for(stream, 2)
        shown = stream.statistics()
    assert shown.echo == "ok"
    assert 0 < shown.echo_delay < 1
    assert shown.echo_removed > 3
    raw = np.concatenate([frames for _, frames in stream.raw()])[-2 * RATE :]
    assert raw.std() > 0.02
    assert joined(late).std() < 0.1 * raw.std()
    assert events_of(late, "speech_start") == []


def test_a_slow_consumer_gets_every_utterance_whole(audio, speech):
    sentence = np.pad(speech[: 2 * RATE], (RATE, RATE // 2))
    scene = simulation.scene(np.random.default_rng(0), np.tile(sentence, 2), snr=25, azimuth=40)
    heard = []
    with robaudio.listen("microphone", suppressor="subtraction", duration=8) as stream:
        audio.play(scene.mixture)
        for utterance in stream.utterances():
            heard.append(utterance)
            time.sleep(5 if len(heard) == 1 else 0)
    assert len(heard) == 2
    assert heard[1].start - heard[0].start == pytest.approx(3.5, abs=0.3)
    assert all(1.8 < len(utterance.pcm16) / RATE < 3.3 for utterance in heard)
    assert heard[1].azimuth == pytest.approx(40, abs=15)


def test_threads_and_tasks_each_get_everything(audio, speech):
    scene = simulation.scene(np.random.default_rng(0), np.pad(speech, (RATE, 0)), snr=25)

    async def impatient(source):
        found = []
        with contextlib.suppress(StopAsyncIteration):
            while True:
                with contextlib.suppress(asyncio.TimeoutError):
                    found.append(await asyncio.wait_for(anext(source()), 0.005))
        return found

    async def patient(loop):
        return [each async for each in loop]

    async def main():
        async with robaudio.listen("microphone", duration=3.5, pause=2) as stream:
            audio.play(scene.mixture)
            kept = aiter(stream)
            chunks = patient(stream), impatient(lambda: kept), asyncio.to_thread(list, stream)
            utterances = patient(stream.utterances()), asyncio.to_thread(list, stream.utterances())
            return await asyncio.gather(*chunks, *utterances), stream.statistics()

    (*readers, (first,), (second,)), now = asyncio.run(main())
    for chunks in readers:
        assert len(joined(chunks)) == 3.5 * RATE
        assert np.array_equal(joined(chunks), joined(readers[0]))
        assert_speech_alternates(chunks)  # though the stream ends in mid-sentence
        (own,) = (utterance for chunk in chunks for utterance in chunk.utterances)
        assert np.array_equal(own.speech, first.speech)
    assert np.array_equal(first.speech, second.speech)
    assert [(each.id, each.speaking) for each in now.talkers] == [(first.talker, True)]


def test_tasks_that_begin_a_loop_for_each_read_lose_nothing(audio):
    async def reader(stream, timeout):
        found = []
        with contextlib.suppress(StopAsyncIteration):
            while True:
                with contextlib.suppress(asyncio.TimeoutError):
                    found.append(await asyncio.wait_for(anext(stream), timeout))
        return [chunk.time for chunk in found], [len(chunk.speech) for chunk in found]

    async def main():
        async with robaudio.listen("microphone", duration=1, **PLAIN) as stream:
            return await asyncio.gather(reader(stream, 0.005), reader(stream, 5))

    for times, lengths in asyncio.run(main()):
        assert np.cumsum([0, *lengths]) / RATE == pytest.approx([*times, 1])


def test_one_loop_after_another_carries_on(audio):
    with robaudio.listen("microphone", **PLAIN) as stream:
        audio.play(hiss(10))
        chunks = [next(stream), *itertools.islice(stream, 3), next(stream)]
        for _ in range(2):
            with ThreadPoolExecutor(1) as pool:
                chunks.append(pool.submit(next, stream).result())
            chunks += itertools.islice(stream, 2)
        for chunk in stream:
            chunks.append(chunk)
            inner = next(stream)
            break
        with pytest.raises(TimeoutError):
            stream.utterances().read(timeout=0)
        joining = next(stream.chunks(backlog=False))
        from_start = next(stream.chunks())
    starts = np.cumsum([0, *(len(chunk.speech) for chunk in chunks)]) / RATE
    assert [chunk.time for chunk in [*chunks, inner]] == pytest.approx(starts)
    assert from_start.time == 0 and joining.time > inner.time
    assert not events_of([joining], "gap")


def test_a_lost_device_closes_speech_at_once(audio, speech):
    scene, chunks = (
        simulation.scene(np.random.default_rng(0), np.pad(speech, (RATE, 0)), snr=25),
        [],
    )
    with robaudio.listen("microphone", pause=5) as stream:
        audio.play(scene.mixture)
        while not events_of(chunks, "talker_start"):
            chunks.append(stream.read(timeout=10))
        audio.unplug()
        read_until(stream, "lost", chunks)
    assert_speech_alternates(chunks)
    assert sum(len(chunk.utterances) for chunk in chunks) == 1


def test_playbacks_take_blocks_and_bytes_and_each_stops_alone(audio):
    def steady(level, seconds):
        return np.full(round(seconds * RATE), round(level * 32768), "<i2")

    def failing():
        yield steady(0.4, 0.2)
        raise ConnectionError("the synthesiser hung up")

    tap, data = audio.record(), steady(0.3, 0.5).tobytes()
    with robaudio.listen("microphone", buffer=ROOMY, **PLAIN) as stream:
        endless = stream.play(itertools.repeat(steady(0.1, 0.5)), RATE)
        dropped = stream.play([0.2] * RATE, RATE)
        pieces = stream.play([data[:333], data[333:]], RATE)
        broken = stream.play(failing(), RATE)
        assert not endless.wait(0.01)
        wait_until(lambda: endless.seconds_played > 0.3)
        dropped.stop()
        endless.stop()
        assert pieces.wait(10)
        with pytest.raises(ConnectionError):
            broken.wait(10)
        assert not stream.playing
        with pytest.raises(ValueError, match="within ±1"):
            stream.play(steady(0.5, 1).astype(float), RATE)
        wait_until(lambda: (abs(tap() - 0.4) < 0.01).sum() > 0.19 * RATE)
    seconds = [(abs(tap() - level) < 0.01).sum() / RATE for level in (0.1, 0.2, 0.3)]
    said = [each.seconds_played for each in (endless, dropped, pieces)]
    assert said == pytest.approx(seconds, abs=0.03)
    assert said[1:] == [0, 0.5] and not endless.interrupted


def test_a_person_interrupts_only_what_may_be(audio, speech):
    scene = simulation.scene(np.random.default_rng(0), np.pad(speech, (RATE, 0)), snr=25)

    async def synthesiser():
        for _ in range(100):
            yield speech[::-1][:RATE]

    async def main():
        async with robaudio.listen("microphone", speaker="loudspeaker", buffer=ROOMY) as stream:
            said = [stream.play(synthesiser(), RATE, interruptible=True) for _ in range(2)]
            said.append(stream.play(speech[: RATE // 2], RATE))
            audio.play(scene.mixture)
            await asyncio.wait_for(said[2], 20)
            return said

    first, second, last = asyncio.run(main())
    assert (first.interrupted, second.interrupted, last.interrupted) == (True, True, False)
    assert 0.8 < first.seconds_played < 6
    assert (second.seconds_played, last.seconds_played) == (0, 0.5)


def test_steering_reaches_the_chain(audio):
    with robaudio.listen("microphone", **PLAIN) as stream:
        tracking = stream._runtime.chain.attention.steered
        stream.steer(-30)
        assert stream._runtime.chain.attention.steered == -30_000
        stream.steer(None)
        assert stream._runtime.chain.attention.steered == tracking
        stream.ignore([(10, 20)])
        stream.set_heading(-90)
        attention = stream._runtime.chain.attention
        assert (attention.ignored.sum(), attention.heading) == (10, 270_000)
        assert stream.settings.ignore == ((10, 20),)
        with pytest.raises(ValueError, match="direction"):
            stream.steer(float("nan"))


def test_every_output_carries_the_full_band(compiled, tmp_path):
    def level(samples):
        """Of the 12 kHz tone, over the loudest tenth of a second."""
        frames = samples[: len(samples) // 4800 * 4800].reshape(-1, 4800)
        return abs(np.fft.rfft(frames)[:, 1200]).max() / 2400

    tone = 0.2 * np.sin(np.pi / 2 * np.arange(20 * 48000))
    routing = {"output": tmp_path / "out.wav", "microphone": True, "buffer": ROOMY}
    with virtual_audio(48000) as audio:
        with robaudio.listen("microphone", output_rate=48000, **routing, **PLAIN) as stream:
            audio.play(np.stack([tone, tone], axis=1))
            tap = audio.record("robaudio")
            wait_until(lambda: len(tap()) > 4800 and level(tap()) > 0.19)
        written, rate = soundfile.read(routing["output"])
        chunks = list(stream)
    assert (rate, stream.hop) == (48000, 768)
    assert level(written) == pytest.approx(0.2, abs=0.01)
    assert joined(chunks)[:24000] == pytest.approx(written[:24000], abs=1e-4)
