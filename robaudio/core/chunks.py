"""What the chain puts out: one record a hop, and the chunk that presents several to users."""

import copy
import functools
import logging
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from robaudio.compiled.structs import Floats, Struct, array
from robaudio.core.constants import FULL_RATE, HOP, MOST_TALKERS, RATE
from robaudio.core.echo_report import EchoReport, echo_events
from robaudio.core.microphone_report import MicrophoneReport, microphone_events
from robaudio.core.notices import NoticeReport, notice_events

if TYPE_CHECKING:
    from robaudio.core.utterances import Utterance

Event = dict[str, Any]

STARTED, ENDED = 1, 2  # bits of a hop's events, for anyone, and of each talker's
BEARING = 4  # a talker's only
TALKER_EVENT, TALKER_ENDED, MICROPHONES_CHANGED, ECHO_NEWS = 8, 16, 32, 64  # a hop's only
NOTICED, MUTING = 1 << 16, 1 << 17  # likewise
SPEECH_EVENTS = STARTED | ENDED | TALKER_EVENT | TALKER_ENDED | MUTING  # the others bring a message
SILENT, EVERYONES, OWN = range(3)  # where a talker's audio is
FULL_BAND_SOUNDS = 3 + MOST_TALKERS


class TalkerHop(Struct):
    id: int  # 0 for nobody, and for a suspect whom the next hops may yet confirm
    events: int
    source: int
    lead_in: int  # at a start: samples before it that hold nobody else's words
    silence: int  # samples since the last word
    speech_probability: float
    azimuth: float  # in the robot's frame; NaN where the microphones give none
    confidence: float
    ignored: bool
    heard: bool  # sound comes from their direction now, even if they are ignored
    in_speech: bool  # between a start and its end
    voiced: bool  # and not pausing


class Hop(Struct):
    """A shorter hop fills the start of each array of audio."""

    index: int  # of hops put out before this one
    events: int
    speech_probability: float
    azimuth: float  # in the robot's frame; NaN without speech
    confidence: float
    start_odds: float  # log odds of speech above which it starts
    facing: float  # the array's mounting plus its heading
    robot_speaks: bool
    gain_db: float
    in_speech: bool
    muted: bool
    notices: NoticeReport
    selective: bool  # `speech` may leave somebody out, and `everyone` is filled
    microphones: MicrophoneReport
    echo: EchoReport
    talkers: list[TalkerHop] = array(MOST_TALKERS)
    speech: Floats = array(HOP)
    noise: Floats = array(HOP)
    everyone: Floats = array(HOP)
    unprocessed: Floats = array(HOP)  # one working microphone, in step with `speech`
    voices: Floats = array(MOST_TALKERS, HOP)  # filled for the talkers whose source is OWN


@functools.cache
def full_band_dtype(hop: int) -> np.dtype[Any]:
    """A hop's sounds at FULL_RATE. They lie apart from `Hop`, so as to cost nothing unless used."""
    length = hop * FULL_RATE // RATE
    singles = [(name, np.float32, (length,)) for name in ("speech", "noise", "everyone")]
    return np.dtype([*singles, ("voices", np.float32, (MOST_TALKERS, length))])


def to_pcm16(samples: Floats) -> NDArray[np.int16]:
    """Round to 16 bits, saturating."""
    return np.rint(samples * 32768.0).clip(-32768.0, 32767.0).astype(np.int16)


def voice_in(
    hops: NDArray[Any],
    lane: int,
    hop: int,
    own: NDArray[np.bool_],
    sounds: NDArray[Any] | None = None,
) -> Floats:
    """(hops, samples): a lane's `own` audio where it has some, and elsewhere everyone's."""
    sounds = hops if sounds is None else sounds
    samples, selective = sounds["speech"][:, :hop].copy(), hops["selective"]
    np.copyto(samples, sounds["everyone"][:, :hop], where=selective[:, None])
    np.copyto(samples, sounds["voices"][:, lane, :hop], where=own[:, None])
    return samples


class Talker:
    """One person within a chunk. `id` stays theirs through pauses, and is never reused."""

    __slots__ = ("_chunk", "_hops", "_lane", "_tracked", "id")

    def __init__(self, chunk: "Chunk", lane: int, talker_id: int) -> None:
        self._chunk, self._lane, self.id = chunk, lane, talker_id
        self._hops = chunk.hops["talkers"][:, lane]
        self._tracked = self._hops["id"] == talker_id

    def _latest(self, field: str) -> Any:
        return self._hops[field][self._tracked][-1].item()

    @property
    def azimuth(self) -> float:
        """The latest, in degrees; NaN with one microphone."""
        return float(self._latest("azimuth"))

    @property
    def speaking(self) -> bool:
        """Whether the chunk ends between a `talker_start` of theirs and its `talker_end`."""
        return bool(self._latest("in_speech"))

    @property
    def speech(self) -> Floats:
        """Their voice alone: as long as the chunk's, and zero where they are not tracked."""
        source, chunk = self._hops["source"] * self._tracked, self._chunk
        hop = chunk.hop * chunk.rate // RATE
        samples = voice_in(chunk.hops, self._lane, hop, source == OWN, chunk.full_band)
        samples[source == SILENT] = 0
        return samples.ravel()[: chunk.n_samples]

    @property
    def pcm16(self) -> NDArray[np.int16]:
        return to_pcm16(self.speech)

    @property
    def speech_probability(self) -> Floats:
        """One value a hop."""
        return self._hops["speech_probability"] * self._tracked

    def __repr__(self) -> str:
        return f"Talker(id={self.id}, azimuth={self.azimuth:.0f})"


class Chunk:
    """Consecutive hops of output. `time` is that of the first sample, in seconds of input.

    Attributes:
        utterances: those that this chunk finishes. They are always at 16 kHz.
        hop, length: in samples at 16 kHz, like all that `hops` holds.
        full_band: with `output_rate=48000`, each hop's sounds at that rate.
    """

    __slots__ = (
        "extra_events",
        "full_band",
        "full_length",
        "hop",
        "hops",
        "length",
        "time",
        "utterances",
    )

    def __init__(
        self,
        hops: NDArray[Any],
        hop: int,
        time: float,
        extra_events: Iterable[Event] = (),
        length: int | None = None,
    ) -> None:
        self.hops, self.hop, self.time = hops, hop, time
        self.extra_events = extra_events
        self.length = len(hops) * hop if length is None else length
        self.utterances: Sequence[Utterance] = []
        self.full_band: NDArray[Any] | None = None

    def widen(self, full_band: NDArray[Any], length: int | None = None) -> None:
        """Give it its sounds at FULL_RATE, and their length if that is not in proportion."""
        self.full_band = full_band[: len(self.hops)]
        self.full_length = self.length * FULL_RATE // RATE if length is None else length

    @property
    def rate(self) -> int:
        """That of `speech`, `noise` and each talker's audio: the setting `output_rate`."""
        return RATE if self.full_band is None else FULL_RATE

    @property
    def n_samples(self) -> int:
        """At `rate`."""
        return self.length if self.full_band is None else self.full_length

    @property
    def narrow_band(self) -> "Chunk":
        """This chunk at 16 kHz, for a recogniser, whatever the `output_rate`."""
        if self.full_band is None:
            return self
        narrow = copy.copy(self)
        narrow.full_band = None
        return narrow

    def _samples(self, field: str) -> Floats:
        if self.full_band is not None:
            return self.full_band[field].flatten()[: self.full_length]
        return self.hops[field][:, : self.hop].flatten()[: self.length]

    @property
    def speech(self) -> Floats:
        """Everyone who is not ignored: mono, at `rate`, within ±1."""
        return self._samples("speech")

    @property
    def pcm16(self) -> NDArray[np.int16]:
        return to_pcm16(self.speech)

    @property
    def noise(self) -> Floats:
        """ICA's noise at the first microphone; with one microphone, what was removed."""
        return self._samples("noise")

    @property
    def speech_probability(self) -> Floats:
        """One value a hop."""
        return self.hops["speech_probability"].copy()

    @property
    def azimuth(self) -> Floats:
        """Of the talker most heard: one value a hop, in degrees; NaN without speech."""
        return self.hops["azimuth"].copy()

    @property
    def talkers(self) -> list[Talker]:
        """Those who are tracked in this chunk and not ignored, by id."""
        return self._talkers(ignored=False)

    @property
    def ignored_talkers(self) -> list[Talker]:
        """Those in an ignored sector, or away from the steered direction. They have no audio."""
        return self._talkers(ignored=True)

    def _talkers(self, ignored: bool) -> list[Talker]:
        lanes = self.hops["talkers"]
        ids = (lanes["id"] * (lanes["ignored"] == ignored)).T.tolist()
        found = sorted((each, lane) for lane in range(MOST_TALKERS) for each in set(ids[lane]))
        return [Talker(self, lane, each) for each, lane in found if each]

    @property
    def events(self) -> list[Event]:
        """Dicts with a `time` and a `type`, in order of time."""
        events = list(self.extra_events)
        for index in self.hops["events"].nonzero()[0].tolist():
            time = round(self.time + index * self.hop / RATE, 6)
            events += [{"time": time, **event} for event in _events_of(self.hops[index])]
        return sorted(events, key=lambda event: event["time"])

    def __repr__(self) -> str:
        return f"Chunk(time={self.time:.3f}, samples={self.n_samples})"


def log_messages(chunk: Chunk) -> None:
    """For programs that read no events."""
    for event in chunk.events:
        if "message" in event:
            logging.getLogger("robaudio").warning(event["message"])


def _events_of(hop: Hop) -> Iterable[Event]:
    if hop.events & NOTICED:
        yield from notice_events(hop.notices)
    if hop.events & MICROPHONES_CHANGED:
        yield from microphone_events(hop.microphones)
    if hop.events & ECHO_NEWS:
        yield from echo_events(hop.echo)
    if hop.events & STARTED:
        yield {"type": "speech_start"}
    for talker in hop.talkers if hop.events & TALKER_EVENT else ():
        if talker.events & STARTED:
            yield {"type": "talker_start", "talker": int(talker.id)}
        if talker.events & BEARING:
            azimuth, confidence = (
                round(float(talker.azimuth), 1),
                round(float(talker.confidence), 2),
            )
            yield {
                "type": "bearing",
                "azimuth": azimuth,
                "confidence": confidence,
                "talker": int(talker.id),
            }
        if talker.events & ENDED:
            yield {"type": "talker_end", "talker": int(talker.id)}
    if hop.events & ENDED:
        yield {"type": "speech_end"}
