import pytest

from robaudio.dsp.stft import windows


@pytest.mark.parametrize(("frame", "hop"), [(512, 256), (512, 64), (512, 32), (2048, 1024)])
def test_the_windows_overlap_to_one_within_two_hops(frame, hop):
    analysis, synthesis = windows(frame, hop)
    product = analysis * synthesis
    assert product[-hop:] + product[-2 * hop : -hop] == pytest.approx(1)
    assert not product[: -2 * hop].any()
