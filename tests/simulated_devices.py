"""An input and an output with clocks of their own around the real engine, in simulated time."""

import numpy as np

from robaudio.core.settings import Settings
from robaudio.live.defaults import DEFAULT_BUFFER
from robaudio.live.devices.supervisor import output_buffering
from robaudio.live.realtime.device_buffer import SharedBuffer, block_time, exchange
from robaudio.live.realtime.offline import OfflineEngine
from robaudio.live.realtime.playout import attach

RATE = 16000
PERIOD = 0.016  # s between the bunches in which both devices call
TONE, SLOW_TONE = 440, 1  # Hz: the first shows clicks, the phase of the second the delay


def tones(times):
    return 0.3 * np.sin(2 * np.pi * TONE * times) + 0.1 * np.sin(2 * np.pi * SLOW_TONE * times)


def worst_click(signal, rate=RATE):
    """The most that is left once both tones are notched out; one lost sample leaves 0.03."""
    for frequency in (TONE, SLOW_TONE):
        signal = np.convolve(signal, [1, -2 * np.cos(2 * np.pi * frequency / rate), 1], "valid")
    return np.abs(signal).max()


def tone_delay(signal, times):
    """Of `tones`, in seconds, from whole seconds of a signal."""
    return -np.angle(1j * signal @ np.exp(-2j * np.pi * SLOW_TONE * times)) / (2 * np.pi) % 1


def last_reference(chain):
    """The hop of reference that the canceller was last given."""
    playback = chain.common.echo.canceller.playback
    return np.roll(playback.ring[0], -playback.written)[-chain.hop :]


class Devices:
    """The output's clock is `drift` faster than the input's. Callbacks are up to `jitter` late."""

    def __init__(self, drift=0.0, jitter=0.01, output_rate=RATE, lane="monitor", **settings):
        self.offline = OfflineEngine(Settings(**{"suppressor": "none", "gain": 0, **settings}))
        self.engine, self.output, self.rate = self.offline.engine, SharedBuffer(), output_rate
        self.output.configure(False, output_rate, 1, block_time())
        self.output.state.patience = output_buffering(block_time(), DEFAULT_BUFFER)[1]
        self._asked = []  # [samples, how many are filled, when they were asked for, their times]
        rates = (output_rate, RATE) if lane == "reference" else (RATE, output_rate)
        attach(getattr(self.engine, lane), self.output, *rates)
        self.drift, self.jitter, self.random = drift, jitter, np.random.default_rng(0)
        self.periods = self.output_periods = 0

    def run(self, seconds, source=tones, stalled=()):
        """Returns what the output fetched and each sample's time. `source` maps times to samples.

        `stalled` may hold "input" and "output", which lose that time, and "engine".
        """
        frames, played, times = round(PERIOD * self.rate), [np.zeros(0)], [np.zeros(0)]
        within, output_period = np.arange(round(PERIOD * RATE)) / RATE, PERIOD / (1 + self.drift)
        for _ in range(round(seconds / PERIOD)):
            heard = source(self.periods * PERIOD + within)
            self.periods += 1
            now = self.periods * PERIOD + self.jitter * self.random.random() ** 3
            while (due := self.output_periods * output_period) < now:
                self.output_periods += 1
                if "output" not in stalled:
                    asked = due + self.jitter * self.random.random() ** 3
                    at = due + output_period / frames * np.arange(frames)
                    self._asked.append([np.empty(frames, np.float32), 0, asked, at])
                    self._serve(asked, played, times)
            if "input" not in stalled:
                self.offline.capture(np.repeat(heard[:, None], 2, axis=1), now)
            if "engine" not in stalled:
                self.offline.hop_loop()
            if "output" not in stalled:
                self._serve(now, played, times)
        return np.concatenate(played), np.concatenate(times)

    def _serve(self, now, played, times):
        """As the output's callback, which waits a while for audio that is late."""
        while self._asked:
            samples, filled, asked, at = request = self._asked[0]
            request[1] += exchange(self.output.address, samples[filled:], max(asked, now), False)
            if request[1] < len(samples):
                return
            played.append(samples), times.append(at), self._asked.pop(0)
