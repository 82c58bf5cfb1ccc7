import pytest

from benchmarks.browser import chromium
from tests.toolchain import require


@pytest.fixture(scope="module")
def shared_browser():
    with chromium(require("chromium", "chromium")) as browser:
        yield browser


@pytest.fixture
def browser(shared_browser):
    """Fails the test if the page threw, broke its content policy, or asked for anything but itself."""
    yield shared_browser
    shared_browser.settle()
    events = [(event.get("method"), event.get("params")) for event in shared_browser.events]
    assert [what for kind, what in events if kind in ("Runtime.exceptionThrown", "Log.entryAdded")] == []
    requests = [what["request"]["url"] for kind, what in events if kind == "Network.requestWillBeSent"]
    assert len([url for url in requests if not url.startswith("data:")]) == 1, requests
