"""The built book in a real Chromium: `make browser-test`. Plain pytest does not collect this file.

The book is served on the loopback address. Any other request is blocked, and fails the test.
"""

import shutil
import threading
from functools import cache, partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
import yaml
from playwright.sync_api import expect, sync_playwright

ROOT = Path(__file__).parents[2]
BUILT = ROOT / "_build/html"
KINDS = ("book/*.md", "book/reference/*.md", "notebooks/*.ipynb")
SOURCES = sorted(source for kind in KINDS for source in ROOT.glob(kind))
PAGES = [source.relative_to(ROOT).with_suffix(".html").as_posix() for source in SOURCES]
REPOSITORY = yaml.safe_load((ROOT / "_config.yml").read_text("utf-8"))["repository"]
DESKTOP, PHONE = {"width": 1280, "height": 900}, {"width": 390, "height": 740}
HARMLESS = "THEBE_JS_URL"  # Jupyter Book declares it twice on every page
VIEWS = 'script[type="application/vnd.jupyter.widget-view+json"]'
CHOOSERS = ".widget-vbox:has(> .widget-box > .widget-html)"  # what clnb.report.choose makes
MUST_FIT = "div.math mjx-container, .cell:not(.tag_columns) .output pre, div:has(> table.table)"
expect.set_options(timeout=60_000)


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def site():
    assert BUILT.is_dir(), "run `make book` first"
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=BUILT)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "install Chromium, so that `chromium` is on the PATH"
    with sync_playwright() as driver, driver.chromium.launch(executable_path=program) as chromium:
        yield chromium


@pytest.fixture
def tab(browser, site):
    """A page at desktop width. Its `faults` are outside requests, missing files and errors."""
    page = browser.new_page(viewport=DESKTOP)
    page.set_default_timeout(120_000)
    page.faults = faults = []

    def block(route):
        faults.append(f"outside request: {route.request.url}")
        route.abort()

    page.route(lambda url: not url.startswith(site), block)
    page.on("response", lambda got: got.status < 400 or faults.append(f"missing: {got.url}"))
    page.on("pageerror", lambda error: HARMLESS in str(error) or faults.append(f"error: {error}"))
    yield page
    page.context.close()


@cache
def text_of(path):
    return path.read_text("utf-8")


def broken_links(tab, site):
    links = tab.eval_on_selector_all("a[href]", "links => links.map(link => link.href)")
    for link in sorted({link for link in links if link.startswith(site)}):
        parts = urlsplit(link)
        target, anchor = BUILT / unquote(parts.path[1:]), unquote(parts.fragment)
        if not target.is_file() or (anchor and f'id="{anchor}"' not in text_of(target)):
            yield link


def check_maths(tab):
    if tab.locator("article .math").count():
        tab.evaluate("MathJax.startup.promise")
        expect(tab.locator("article .math:not(:has(mjx-container))")).to_have_count(0)
        assert not tab.locator('[data-mml-node="merror"]').count(), "a formula has an error"


def check_widgets(tab):
    drawn = tab.locator("article .widget-subarea > .jupyter-widgets")
    expect(drawn).to_have_count(tab.locator(VIEWS).count())
    for chooser in tab.locator(CHOOSERS).all():
        view = chooser.locator(".widget-html-content:visible")
        before, menu = view.inner_html(), chooser.locator("select")
        if menu.count():
            if menu.locator("option").count() == 1:
                continue
            menu.select_option(index=1)
        else:
            chooser.locator(".noUi-handle").press("ArrowRight")
        expect(view).not_to_have_js_property("innerHTML", before)


INK_AT_THE_EDGE = """async images => {
    const clipped = [];
    for (const image of images) {
        await image.decode();
        const [width, height] = [image.naturalWidth, Math.ceil(image.naturalHeight / 6)];
        const canvas = new OffscreenCanvas(width, height).getContext("2d");
        canvas.drawImage(image, 0, 0);
        const edges = [0, width - 1].flatMap(x => [...canvas.getImageData(x, 0, 1, height).data]);
        if (edges.some(value => value < 160)) clipped.push(image.alt);
    }
    return clipped;
}"""
TOO_WIDE = "boxes => boxes.filter(b => b.scrollWidth > b.clientWidth + 1).map(b => b.innerText)"
NAME_SCROLLS_AWAY = """boxes => boxes.filter(box => {
    box.scrollLeft = box.scrollWidth;
    const name = box.querySelector("tbody tr > :first-child")?.getBoundingClientRect();
    return box.scrollLeft > 0 && name?.left < box.getBoundingClientRect().left - 1;
}).map(box => box.innerText.slice(0, 80))"""


def clipped_titles(tab):
    """A figure's title that runs off its picture leaves ink on the edge."""
    figures = tab.eval_on_selector_all('article img[src^="data:image/png"]', INK_AT_THE_EDGE)
    return figures + tab.eval_on_selector_all("article :is(h1, h2, h3)", TOO_WIDE)


def wide_main_tables(tab):
    return tab.eval_on_selector_all(".clnb-main > div", TOO_WIDE)


def lost_row_names(tab):
    tables = ".clnb-table > div, .pst-scrollable-table-container"
    return tab.eval_on_selector_all(tables, NAME_SCROLLS_AWAY)


@pytest.mark.parametrize("name", PAGES)
def test_a_page_works_at_desktop_and_phone_width(tab, site, name):
    tab.goto(site + name)
    expect(tab.locator("article h1").first).to_be_visible()
    check_maths(tab)
    check_widgets(tab)
    assert not list(broken_links(tab, site))
    assert not tab.locator('article img:not([alt]), article img[alt=""]').count(), "no alt text"
    if name.startswith("notebooks/"):
        repository = urlsplit(REPOSITORY["url"]).path
        colab = f"github{repository}/blob/{REPOSITORY['branch']}/{name.removesuffix('html')}ipynb"
        assert tab.locator(f'a[href="https://colab.research.google.com/{colab}"]').count()
    tab.eval_on_selector_all("details.clnb-fold", "folds => folds.forEach(f => f.open = true)")
    assert not wide_main_tables(tab)
    for size in (DESKTOP, PHONE):
        tab.set_viewport_size(size)
        assert not clipped_titles(tab) and not lost_row_names(tab)
        assert tab.evaluate("document.documentElement.scrollWidth") <= size["width"]
        assert not tab.eval_on_selector_all(MUST_FIT, TOO_WIDE)
    assert not tab.locator(".tag_hide-cell summary").get_by_text("Show the code").count(), (
        "no label"
    )
    assert not tab.faults


def test_the_checks_of_layout_can_fail(tab, site):
    tab.goto(site + "notebooks/43_split_cifar100.html")
    tab.add_style_tag(content=".clnb-main table {min-width: 200em} tr > * {left: auto !important}")
    tab.evaluate("""() => {
        const canvas = document.createElement("canvas"), pen = canvas.getContext("2d");
        pen.fillStyle = "white", pen.fillRect(0, 0, 300, 150);
        pen.fillStyle = "black", pen.font = "20px serif", pen.fillText("█".repeat(60), 100, 20);
        document.querySelector("article img").src = canvas.toDataURL();
    }""")
    assert clipped_titles(tab) and wide_main_tables(tab) and lost_row_names(tab)


@pytest.mark.parametrize("name", ["02_leaderboard", "43_split_cifar100", "47_cifar100_10"])
def test_a_results_page_answers_in_its_first_screen(tab, site, name):
    tab.goto(f"{site}notebooks/{name}.html")
    answer, picture = tab.get_by_text("comes first with").first, tab.locator("article img").first
    assert answer.bounding_box()["y"] < picture.bounding_box()["y"] < 0.7 * DESKTOP["height"]


def test_a_rows_command_is_copied_alone_and_a_figure_enlarges(tab, site):
    tab.context.grant_permissions(["clipboard-read", "clipboard-write"])
    tab.goto(site + "notebooks/43_split_cifar100.html")
    tab.locator(".clnb-main summary").first.click()
    tab.locator(".clnb-copy").first.click()
    assert tab.evaluate("navigator.clipboard.readText()").count("clnb run") == 1
    tab.locator("article img").first.click()
    expect(tab.locator("dialog.clnb-large img")).to_be_visible()


def test_a_chapter_links_its_terms_and_hides_colabs_titles(tab, site):
    tab.goto(site + "notebooks/21_the_controller.html")
    assert tab.locator('article a[href$="#term-embedding"]').count() == 1
    assert "@title" not in tab.locator("article").text_content()


def test_the_api_reads_no_docstring_as_a_type(tab, site):
    tab.goto(site + "book/reference/api.html")
    assert "The scenario’s own accuracy: among" in tab.locator("article").text_content()


@pytest.mark.parametrize(
    ("term", "chapter"), [("EWC", "14_"), ("behavioral", "23_"), ("GDumb", "15_")]
)
def test_search_puts_the_teaching_chapter_first(tab, site, term, chapter):
    tab.goto(f"{site}search.html?q={term}")
    assert chapter in tab.locator("#search-results li a").first.get_attribute("href")


def test_search_finds_a_term(tab, site):
    tab.goto(site + "book/intro.html")
    tab.locator(".search-button-field:visible").first.click()
    tab.locator('input[name="q"]:visible').fill("reservoir")
    tab.keyboard.press("Enter")
    expect(tab.locator('#search-results a[href*="glossary"]').first).to_be_visible()
    assert not tab.faults


def test_the_menu_opens_on_a_phone(tab, site):
    tab.set_viewport_size(PHONE)
    tab.goto(site + "index.html")
    tab.locator(".primary-toggle:visible").first.click()
    tab.locator('.bd-links a[href$="01_quick_start.html"]:visible').click()
    expect(tab.locator("article h1").first).to_contain_text("Quick start")
    assert not tab.faults


def test_tables_and_widgets_read_in_dark_mode(tab, site):
    tab.emulate_media(color_scheme="dark")
    tab.goto(site + "notebooks/01_quick_start.html")
    expect(tab.locator("html")).to_have_attribute("data-theme", "dark")
    brightness = """cell => {
        const style = getComputedStyle, clear = "rgba(0, 0, 0, 0)";
        let behind = cell;
        while (style(behind).backgroundColor === clear) behind = behind.parentElement;
        return [style(cell).color, style(behind).backgroundColor].map(c => +c.match(/\\d+/g)[1]);
    }"""
    expect(tab.locator(CHOOSERS)).to_have_count(1)
    texts = ".clnb-table td:first-child, .clnb-table small, .widget-label, .widget-readout"
    for cell in tab.locator(texts).locator("visible=true").all():
        text, background = cell.evaluate(brightness)
        assert text - background > 120


def test_an_outside_request_is_blocked_and_reported(tab, site):
    """The stranger is this same server under another name."""
    tab.goto(site + "book/intro.html")
    stranger = site.replace("127.0.0.1", "localhost")
    assert tab.evaluate("url => fetch(url, {mode: 'no-cors'}).catch(() => 'no')", stranger) == "no"
    assert tab.faults == [f"outside request: {stranger}"]
