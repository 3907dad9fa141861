import base64
import contextlib
import dataclasses
import io
import re

import numpy as np
import pytest
import soundfile

from robaudio.cli import main
from robaudio.core.settings import Settings
from robaudio.files.reading import open_audio
from robaudio.frontend import FrontEnd
from robaudio.monitor import report

expect = pytest.importorskip("playwright.sync_api").expect

NAME = "<!--<script><img src=x onerror=alert(1)> `é` &amp;.wav"
CURRENT_CLIP = """() => {
  const play = HTMLMediaElement.prototype.play;
  HTMLMediaElement.prototype.play = function () { window.clip = this; return play.call(this); };
}"""


@pytest.fixture(scope="module")
def written(conversation, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    soundfile.write(folder / NAME, conversation, 16000)
    options = "--array", "respeaker-usb", "-o", folder / "out.wav", "--report", folder / "r.html"
    assert main(["enhance", *map(str, (folder / NAME, *options))]) == 0
    return folder


def test_it_holds_the_raw_and_the_cleaned_audio_in_step(written, conversation):
    text = (written / "r.html").read_text(encoding="utf-8")
    originals = {"raw": conversation[:, 1], "cleaned": soundfile.read(written / "out.wav")[0]}
    for name, original in originals.items():
        pieces = re.findall(f'data-clip="{name}">(.*?)<', text)
        clip, _ = soundfile.read(io.BytesIO(b"".join(map(base64.b64decode, pieces))))
        assert np.corrcoef(clip, original)[0, 1] > 0.95


def test_it_seeks_and_plays_and_the_files_name_stays_text(written, page):
    page.goto((written / "r.html").as_uri())
    expect(page.locator("#title")).to_have_text(NAME)
    assert page.title().startswith(NAME) and page.locator("img").count() == 0
    expect(page.locator(".lane h3")).to_have_text(["Talker 1", "Talker 2", "Robot", "Missed"])

    page.locator("#seek").fill("2.5")
    expect(page.locator("#talkers li")).to_have_text([re.compile(r"Talker 1 at [345]\d°")])
    page.locator("#seek").focus()
    for _ in range(4):
        page.keyboard.press("ArrowRight")
    expect(page.locator("#talkers .speaking")).to_have_text(re.compile(r"Talker 2 at −[678]\d°"))
    expect(page.locator("#clock")).to_have_text("0:06.5")

    page.evaluate(CURRENT_CLIP)
    page.get_by_role("button", name="Play", exact=True).click()
    expect(page.locator("#clock")).to_have_text(re.compile(r"0:(0[789]|[12]\d)\.\d"))
    assert page.evaluate("clip.duration") == pytest.approx(20, abs=0.2)
    utterance = page.locator(".span.utterance").first
    utterance.click()
    expect(page.locator("#clock")).to_have_text(re.compile(r"0:0[234]\.\d"))
    seconds = float(utterance.inner_text().split()[1])
    assert page.evaluate("clip.duration") == pytest.approx(seconds, abs=0.2)


def test_it_fits_a_phone_and_follows_the_systems_theme(written, page):
    page.set_viewport_size({"width": 340, "height": 700})
    page.goto((written / "r.html").as_uri())
    for scheme, background in [("dark", "rgb(11, 14, 20)"), ("light", "rgb(241, 243, 246)")]:
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("body")).to_have_css("background-color", background)
    expect(page.locator("#microphones li")).to_have_count(4)
    assert page.evaluate("document.documentElement.scrollWidth") == 340


def test_a_finger_drags_a_sector_up_the_side_of_the_room(written, page):
    page.set_viewport_size({"width": 390, "height": 600})
    fingers = page.context.new_cdp_session(page)
    fingers.send("Emulation.setTouchEmulationEnabled", {"enabled": True})
    page.goto((written / "r.html").as_uri())
    expect(page.locator("#microphones li")).to_have_count(4)
    box = page.locator("#room").bounding_box()
    x, y = box["x"] + box["width"] / 2 - 100, box["y"] + box["height"] / 2
    for kind, down in ("Start", 58), ("Move", 30), ("Move", 0), ("Move", -58), ("End", -58):
        touch = {"type": f"touch{kind}", "touchPoints": [{"x": x, "y": y + down}]}
        fingers.send("Input.dispatchTouchEvent", touch)
    expect(page.locator("#flags")).to_have_value("--ignore 60:120")


@pytest.mark.parametrize("shape", [(0, 2), (100, 2), (20000, 1)])
def test_empty_short_and_mono_recordings_open(shape, tmp_path, page):
    soundfile.write(tmp_path / "in.wav", np.random.default_rng(0).normal(0, 0.01, shape), 16000)
    assert main(["enhance", str(tmp_path / "in.wav"), "--report", str(tmp_path / "r.html")]) == 0
    page.goto((tmp_path / "r.html").as_uri())
    expect(page.locator("#title")).to_have_text("in.wav")


@pytest.mark.parametrize(
    ("name", "words"),
    [("r.txt", "in .html"), ("taken.html", "--force"), ("r.html", "or leave out --report")],
)
def test_a_refusal_leaves_no_file(name, words, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(report, "LONGEST", 1)
    soundfile.write("in.wav", np.zeros((48000, 2)), 16000)
    (tmp_path / "taken.html").touch()
    assert main(["enhance", "in.wav", "-o", "out.wav", "--report", name]) == 1
    assert words in capsys.readouterr().err
    assert {path.name for path in tmp_path.iterdir()} == {"in.wav", "taken.html"}


def test_an_input_of_unknown_length_is_reported_up_to_the_limit(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(report, "LONGEST", 1)
    soundfile.write(tmp_path / "in.wav", np.zeros((10 * 16000, 2)), 16000)
    with open_audio(tmp_path / "in.wav") as recording, contextlib.ExitStack() as together:
        endless, front = dataclasses.replace(recording, frames=None), FrontEnd()
        with report.report_writer(tmp_path / "r.html", endless, Settings(), together) as watch:
            for block in endless.blocks:
                watch(front.process(block), front.controls)
    text = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert text.count('"type":"columns"') == text.count("The report ends here") == 1
    assert caplog.text.count("the report ends here") == 1
