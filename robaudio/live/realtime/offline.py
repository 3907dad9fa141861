"""The live engine without a device: the caller supplies the samples and says what time it is."""

import numpy as np

from robaudio.compiled.structs import Floats, address_of
from robaudio.core.chunks import Chunk
from robaudio.core.settings import Settings
from robaudio.live.realtime.callbacks import callback_code
from robaudio.live.realtime.device_buffer import SharedBuffer, block_time, exchange
from robaudio.live.realtime.engine import adaptation_loop, attach_input, hop_loop, new_engine
from robaudio.live.realtime.pouring import load_pouring
from robaudio.live.realtime.reader import Journal, Reader
from robaudio.live.realtime.system import await_wakeup_at
from robaudio.pipeline.chain import new_chain


class OfflineEngine:
    """For timing the hop loop, and for living through hours of audio in seconds."""

    def __init__(self, settings: Settings, rate: int = 16000, n_channels: int = 2) -> None:
        self.chain = new_chain(settings, rate, n_channels, live=True)
        self.engine = new_engine(self.chain.hop, settings.output_rate)
        self.device_buffer = SharedBuffer()
        self.device_buffer.configure(True, rate, n_channels, block_time(self.chain.hop))
        attach_input(self.engine, self.device_buffer, self.chain)
        self._address, self._reader = (
            address_of(self.engine),
            Reader(self.engine, Journal(), settings),
        )

    def capture(self, audio: Floats, time: float, overflowed: bool = False) -> None:
        """Deliver (frames, channels) in whole blocks, as callbacks at clock time `time` would."""
        if len(audio) % self.device_buffer.block or audio.shape[1:] != (
            self.device_buffer.n_channels,
        ):
            raise ValueError(f"audio must come in blocks of {self.device_buffer.blocks.shape[1:]}")
        samples = np.require(audio, np.float32, ["C", "W"]).reshape(-1)
        self.engine.simulated_time = np.float64(time)
        exchange(self.device_buffer.address, samples, np.float64(time), overflowed)

    def hop_loop(self) -> None:
        """Process what was captured; while `engine.running`, wait for more."""
        hop_loop(self._address)

    def adaptation_loop(self) -> None:
        adaptation_loop(self._address)

    def chunks(self) -> list[Chunk]:
        return self._reader.take()


def load_live_kernels() -> None:
    """Compile all that a stream runs, or take it from the cache."""
    offline = OfflineEngine(Settings())
    offline.capture(np.zeros(offline.device_buffer.blocks.shape[1:], np.float32), 1.0)
    offline.hop_loop()
    offline.adaptation_loop()
    await_wakeup_at(address_of(offline.engine.wakeup), 0)
    load_pouring()
    for on_server in False, True:
        callback_code(on_server)
