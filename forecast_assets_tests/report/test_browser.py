import pytest

from forecast_assets_tests.browser import chromium

PHONE, DESKTOP = 375, 1200
# For each visible piece of text in a plot: its size on the screen, and whether it lies within its plot.
PLOT_TEXT = """[...document.querySelectorAll('svg text')].filter(text => text.getClientRects().length).map(text => {
    const own = text.getBoundingClientRect(), plot = text.ownerSVGElement.getBoundingClientRect();
    return {
        text: text.textContent,
        size: parseFloat(getComputedStyle(text).fontSize) * plot.width / text.ownerSVGElement.viewBox.baseVal.width,
        inside: own.left > plot.left - 2 && own.right < plot.right + 2
            && own.top > plot.top - 2 && own.bottom < plot.bottom + 2,
    };
})"""
# For each marker that a plot's axes would clip: whether it lies within them. Bands are the translucent shapes.
POINTS = """[...document.querySelectorAll('svg g[clip-path] > use:not([style*=opacity])')].map(point => {
    const clip = document.querySelector(point.parentNode.getAttribute('clip-path').slice(4, -1) + ' rect');
    const within = (at, size) => Math.abs(point[at].baseVal.value - clip[at].baseVal.value - size / 2) <= size / 2 + 1;
    return within('x', clip.width.baseVal.value) && within('y', clip.height.baseVal.value);
})"""


@pytest.fixture(scope="module")
def opened(crowded):
    """The page with everything unfolded, the addresses that it asked for, and what it logged."""
    with chromium() as browser:
        page, requests, logged = browser.new_page(offline=True), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: logged.append(message.text))
        page.on("pageerror", lambda error: logged.append(str(error)))
        page.goto(crowded.path.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(folded => folded.open = true)")
        yield page, requests, logged


def test_it_opens_with_no_request_and_no_error(crowded, opened):
    _, requests, logged = opened
    assert requests == [crowded.path.as_uri()]
    assert logged == []


def test_markup_in_any_text_shows_as_text(crowded, opened):
    page = opened[0]
    assert page.locator("#errors h3").first.inner_text() == crowded.script
    assert page.title() == "Who forecasts best?"
    assert page.locator("script, img, u").count() == 0
    shown = page.locator("main").inner_text()
    for text in (crowded.imported, "It <em>seemed</em> clear.", "Evidence <u>shown</u>", "Does <b>it</b> learn?"):
        assert text in shown
    assert "<i>$5 to $6</i>" in page.locator("#slices svg text").all_text_contents()


def test_links_lead_only_to_sections_and_the_web(opened):
    page = opened[0]
    links = page.evaluate("[...document.querySelectorAll('a')].map(link => link.getAttribute('href'))")
    ids = page.evaluate("[...document.querySelectorAll('[id]')].map(element => '#' + element.id)")
    assert len(ids) == len(set(ids))
    assert 'https://news.example/"a' in links
    assert [link for link in links if not link.startswith("https://") and link not in ids] == []


@pytest.mark.parametrize("width", [PHONE, DESKTOP])
def test_it_fits_the_screen_and_its_plots_can_be_read(opened, width):
    page = opened[0]
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    texts = page.evaluate(PLOT_TEXT)
    assert len(texts) > 500
    assert [text for text in texts if text["size"] < 10.5 or not text["inside"]] == []


def test_every_plot_is_described(opened):
    page = opened[0]
    labels = page.evaluate("[...document.querySelectorAll('figure > [role=img]')].map(plot => plot.ariaLabel)")
    assert len(labels) == page.locator("figure").count() > 0
    assert all(any(character.isdigit() for character in label) for label in labels)


def test_no_point_lies_outside_its_plot(opened):
    inside = opened[0].evaluate(POINTS)
    assert len(inside) > 500 and all(inside)
