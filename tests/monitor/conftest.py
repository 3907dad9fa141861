import shutil

import pytest

from robaudio.simulation import demo

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--mute-audio"]


@pytest.fixture(scope="session")
def conversation():
    return demo.conversation()


@pytest.fixture(scope="module")  # no wider: Playwright occupies this thread's event loop
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    playwright.expect.set_options(timeout=30_000)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=OFFLINE + QUIET)


@pytest.fixture
def page(browser):
    """It must meet no error, and ask for nothing that is not its own."""
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    page, troubles, requests = context.new_page(), [], []
    page.on("pageerror", lambda error: troubles.append(error.stack))
    page.on("console", lambda line: "Security Policy" in line.text and troubles.append(line.text))
    page.on("request", lambda request: requests.append(request.url))
    yield page
    context.close()
    own = ("data:", "blob:", "file:", "http://127.0.0.1:")
    assert troubles + [url for url in requests if not url.startswith(own)] == []
