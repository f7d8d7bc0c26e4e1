import signal
import subprocess
import sys

import pytest

from forecast_assets_tests.browser import chromium

PHONE, DESKTOP = 375, 1200


@pytest.fixture(scope="module")
def served(studied):
    """The one line that `forecast view` prints, and a browser."""
    command = [sys.executable, "-m", "forecast_assets", "view", str(studied.path), "--port", "0"]
    with chromium() as browser, subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip(), browser
        finally:
            server.send_signal(signal.SIGINT)
        assert server.communicate(timeout=30)[0] == ""
        assert server.returncode == 0


@pytest.fixture
def opened(served):
    """Opens the leaderboard at a width. Afterwards, nothing may have been logged or fetched from elsewhere."""
    address, browser = served
    page, requests, logged = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: logged.append(message.text))
    page.on("dialog", lambda dialog: logged.append(dialog.message))

    def open_at(width):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(address)
        return page

    yield open_at
    page.close()
    assert logged == []
    assert [url for url in requests if not url.startswith(address.partition("?")[0])] == []


def check_layout(page):
    page.wait_for_load_state()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.title() != "ran"


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_from_the_leaderboard_to_a_pair_to_a_prompt(opened, width):
    page = opened(width)
    assert "token" not in page.url
    assert page.locator(".headline").bounding_box()["y"] < 200
    assert page.evaluate("document.images[0].currentSrc").endswith("760" if width == DESKTOP else "340")
    check_layout(page)
    page.get_by_role("row").filter(has_text="m/rash").get_by_role("link", name="with the first").click()
    check_layout(page)
    one, other = (page.locator(".columns > div").nth(place).bounding_box() for place in (0, 1))
    assert (one["y"] == other["y"]) == (width == DESKTOP)
    page.get_by_role("link", name="Prompt and reply").first.click()
    check_layout(page)
    assert page.get_by_text("Be bold. Forecast test:q").is_visible()


def test_the_same_by_keyboard_with_a_filter(opened):
    page = opened(DESKTOP)

    def tab_to(start):
        for _ in range(80):
            page.keyboard.press("Tab")
            if page.evaluate("(document.activeElement.name || document.activeElement.textContent)").startswith(start):
                assert page.evaluate("getComputedStyle(document.activeElement).outlineStyle") != "none"
                return
        pytest.fail(f"Tab never reaches {start}")

    def follow(start):
        tab_to(start)
        with page.expect_navigation():
            page.keyboard.press("Enter")

    tab_to("source")
    page.keyboard.type("south")
    follow("Filter")
    assert "source=south" in page.url
    follow("with the next")
    assert page.get_by_text("This is a slice").is_visible()
    follow("Prompt and reply")
    assert page.get_by_text("Use the base rate. Forecast test:q").is_visible()
