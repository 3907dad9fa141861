from types import SimpleNamespace

import numpy as np

from robaudio.files.plot import _Talkers, _Timeline


def test_a_long_run_is_pooled_to_a_bounded_size_without_shifting_in_time():
    rng = np.random.default_rng(0)
    values = rng.random((50000, 1), np.float32)
    timeline = _Timeline(1, step=0.01)
    for block in np.split(values, np.sort(rng.integers(0, len(values), 300))):
        timeline.add(block)
    assert timeline.edges[1] == 0.32
    np.testing.assert_array_equal(timeline.columns, values[:49984].reshape(-1, 32, 1).max(axis=1))


def test_a_long_run_keeps_a_bounded_number_of_bearings_from_all_of_it():
    talkers = _Talkers()
    for second in range(0, 36000, 2):
        times = second + np.arange(4) / 2
        events = [{"type": "bearing", "time": t, "azimuth": 30.0, "talker": 1} for t in times]
        talkers.add(SimpleNamespace(time=second, events=events, utterances=[]))
    times = np.sort([time for time, _ in talkers._bearings.values()])
    assert len(times) <= 2001
    assert np.diff(times, prepend=0, append=36000).max() < 60
