"""The manual's code runs, its links lead somewhere, and its generated page is current."""

import contextlib
import re
import runpy
from pathlib import Path

import pytest
import soundfile
from virtual_audio import virtual_audio

import robaudio
from robaudio.core.geometry import load_profile, profile_names
from robaudio.simulation.demo import demo_scene

ROOT = Path(__file__).parents[1]
PAGES = {
    str(path.relative_to(ROOT)): path.read_text(encoding="utf-8")
    for pattern in ("*.md", "docs/*.md", "hw/*.md")
    for path in sorted(ROOT.glob(pattern))
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def recording():
    return demo_scene().mixture


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_python_blocks_run(page, recording, tmp_path, monkeypatch):
    """A page's blocks run in order. Its recordings exist, and its device is a virtual one."""
    code = "\n".join(blocks(page, "python"))
    for extra in re.findall(r"^from (pipecat|livekit)\b", code, re.MULTILINE):
        pytest.importorskip(extra)
    monkeypatch.chdir(tmp_path)
    for name in re.findall(r'soundfile\.read\("([^"]+)"', code):
        soundfile.write(name, recording, 16000)

    with contextlib.ExitStack() as stack:
        if "listen(" in code:
            devices, listen = stack.enter_context(virtual_audio()), robaudio.listen

            def listen_briefly(device=None, **keywords):
                stream = listen("microphone", **keywords | {"duration": 2.0})
                devices.play(recording[16000:48000])
                return stream

            monkeypatch.setattr(robaudio, "listen", listen_briefly)
        exec(compile(code, page, "exec"), {"__name__": "__main__"})

    for name in re.findall(r'soundfile\.write\("([^"{]+)"', code):
        assert soundfile.read(name)[0].std() > 0


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", PAGES[page])
    assert [
        target for target in targets if not (ROOT / page).parent.joinpath(target).exists()
    ] == []


def test_the_settings_page_is_current(capsys):
    runpy.run_path(str(ROOT / "docs/make_settings.py"))
    assert capsys.readouterr().out == PAGES["docs/settings.md"], "run `make docs`"


def test_the_arrays_page_lists_every_profile_and_its_example_loads(tmp_path):
    assert all(f"| `{name}` |" in PAGES["docs/arrays.md"] for name in profile_names())
    (path := tmp_path / "head.json").write_text(*blocks("docs/arrays.md", "json"))
    ahead = load_profile(str(path)).microphones((0, 1), None).positions
    assert ahead == ((0, 0), (0.04, 0), (0.02, -0.035))
