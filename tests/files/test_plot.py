import numpy as np

from robaudio.files.plot import _Timeline


def test_a_long_run_is_pooled_to_a_bounded_size_without_shifting_in_time():
    rng = np.random.default_rng(0)
    values = rng.random((50000, 1), np.float32)
    timeline = _Timeline(1, step=0.01)
    for block in np.split(values, np.sort(rng.integers(0, len(values), 300))):
        timeline.add(block)
    assert timeline.edges[1] == 0.32
    np.testing.assert_array_equal(timeline.columns, values[:49984].reshape(-1, 32, 1).max(axis=1))
