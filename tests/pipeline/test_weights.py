import zipfile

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
        ({"version": 3}, "format 3"),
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


def test_a_huge_declared_shape_gets_one_line(tmp_path):
    with zipfile.ZipFile(DEFAULT_WEIGHTS) as good, zipfile.ZipFile(tmp_path / "huge", "w") as bad:
        for name in good.namelist():
            bad.writestr(
                name, good.read(name).replace(b"(48,), }" + b" " * 12, b"(48000000000000,), }")
            )
    with pytest.raises(ValueError, match="damaged"):
        FrontEnd(weights=tmp_path / "huge")


def test_weights_of_version_1_open_with_the_newer_inputs_and_terms_at_zero(tmp_path):
    stored = {
        name: values for name, values in np.load(DEFAULT_WEIGHTS).items() if name != "start_odds"
    }
    first = {name: stored[name][..., :24] for name in ("output", "output_bias")}
    first |= {"encode": stored["encode"][:64], "version": 1, "feature_version": 1}
    np.savez(tmp_path / "first.npz", **stored | first)
    loaded = load_weights(tmp_path / "first.npz")
    assert np.array_equal(loaded["encode"], np.pad(first["encode"], ((0, 48), (0, 0))))
    assert np.array_equal(loaded["output"], np.pad(first["output"][:, :20], ((0, 0), (0, 12))))
    assert np.array_equal(loaded["gather"], stored["gather"])
    assert loaded["start_odds"] == 3
    assert enhance(talker().mixture[:RATE], RATE, weights=tmp_path / "first.npz").any()


def test_the_threshold_for_a_start_is_the_files(tmp_path):
    save_weights(tmp_path / "wary", {**load_weights(None), "start_odds": 12})
    chunk = FrontEnd(weights=tmp_path / "wary").process(talker(snr=15).mixture[: 3 * RATE])
    assert chunk.speech_probability.max() > 0.9
    assert not chunk.hops["in_speech"].any()


def test_a_missing_or_damaged_file_gets_one_line(tmp_path):
    path, whole = tmp_path / "weights.npz", DEFAULT_WEIGHTS.read_bytes()
    with pytest.raises(ValueError, match="no weights file"):
        FrontEnd(weights=path)
    for damaged in b"", b"text", whole[:-999], whole[:9000] + bytes(99) + whole[9099:]:
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="damaged"):
            FrontEnd(weights=path)
