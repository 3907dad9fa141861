import numpy as np
import pytest
from scenes import RATE, talker

from robaudio import FrontEnd, enhance
from robaudio.pipeline.suppression.weights import DEFAULT_WEIGHTS, load_weights, save_weights


def test_the_shipped_weights_are_small():
    assert DEFAULT_WEIGHTS.stat().st_size < 2_000_000


def test_saved_weights_are_the_ones_used(tmp_path):
    audio, weights = talker().mixture[: 3 * RATE], dict(load_weights(None))
    save_weights(tmp_path / "same", weights)
    assert np.array_equal(enhance(audio, RATE, weights=tmp_path / "same"), enhance(audio, RATE))
    weights["activity_bias"] = weights["activity_bias"] - 100
    save_weights(tmp_path / "deaf", weights)
    assert FrontEnd(weights=tmp_path / "deaf").process(audio).speech_probability.max() < 0.01


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 2}, "format 2"),
        ({"feature_version": 0}, "features 0"),
        ({"encode": np.zeros(3)}, "damaged"),
        ({"activity_bias": [np.nan]}, "damaged"),
        ({"activity_bias": np.array([{}])}, "damaged"),  # a pickle
    ],
)
def test_unfit_contents_get_one_line(tmp_path, changes, message):
    np.savez(tmp_path / "weights.npz", **{**np.load(DEFAULT_WEIGHTS), **changes})
    with pytest.raises(ValueError, match=rf"^[^\n]*{message}[^\n]*$"):
        FrontEnd(weights=tmp_path / "weights.npz")


def test_a_missing_or_damaged_file_gets_one_line(tmp_path):
    path, whole = tmp_path / "weights.npz", DEFAULT_WEIGHTS.read_bytes()
    with pytest.raises(ValueError, match="no weights file"):
        FrontEnd(weights=path)
    for damaged in b"", b"text", whole[:-999], whole[:9000] + bytes(99) + whole[9099:]:
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="damaged"):
            FrontEnd(weights=path)
