"""The live page in Chromium. It needs the `browser` extra, and `chromium` on the PATH."""

import os
import re
import shutil
import signal
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import combinations

import pytest

from support.processes import PATIENCE, until
from support.statuses import HOSTILE, histories, hostile_histories, tangle
from support.watching import page_of, view_when
from txstorm.watch.page.document import document
from txstorm.watch.picture import picture

pytestmark = pytest.mark.large

FLAGS = "gpu", "quic", "background-networking", "component-update", "sync"
JOB = """
    class Numbers(Spout):
        outputs = ["n"]

        def next_tuple(self):
            self.emit([1], tup_id=1)
            if os.path.exists("finish"):
                self.finish()

    class Slow(Bolt):
        def process(self, tup):
            time.sleep(0.01)
            while os.path.exists("hang"):
                time.sleep(0.01)

    class Job(Topology):
        config = {"topology.max.spout.pending": 20, "txstorm.hang.secs": 12}
        numbers = Numbers.spec()
        slow = Slow.spec(inputs=numbers, name="<b>slow</b>")
"""
FINITE_JOB = """
    class Numbers(Spout):
        outputs = ["n"]
        sent = 0

        def next_tuple(self):
            if self.sent < 10 or os.path.exists("finish"):
                self.emit([self.sent])
                self.sent += 1
            if self.sent == 1010:
                self.finish()

    class Check(Bolt):
        exit_on_exception = False

        def process(self, tup):
            if tup.values.n == 7:
                raise ValueError("<b>7</b> </script>")

    class Job(Topology):
        numbers = Numbers.spec()
        check = Check.spec(inputs=numbers)
"""


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium")
    assert program, "install Chromium"
    with sync_playwright() as playwright:
        arguments = [f"--disable-{flag}" for flag in FLAGS]
        yield playwright.chromium.launch(executable_path=program, args=arguments)


@pytest.fixture
def tab(browser):
    context = browser.new_context(viewport={"width": 1280, "height": 800}, has_touch=True)
    tab = context.new_page()
    tab.set_default_timeout(1000 * PATIENCE)
    errors = []
    tab.on("pageerror", lambda error: errors.append(error))
    tab.on("console", lambda line: "Security Policy" in line.text and errors.append(line.text))
    yield tab
    context.close()
    assert errors == []


@pytest.fixture
def run(shell):
    return shell.start("txstorm", "run", shell.topology(JOB), "--workers=2", "--ui")


def wait_for(tab, selector, text):
    tab.locator(selector, has_text=text).first.wait_for()


@pytest.fixture
def show(tab, tmp_path):
    def show(view):
        (tmp_path / "page.html").write_bytes(document(view))
        tab.goto((tmp_path / "page.html").as_uri())
        tab.locator(".card").first.wait_for()

    return show


def test_it_follows_a_run_through_its_troubles_to_its_end(shell, run, tab):
    page, requests = page_of(run), set()
    tab.on("request", lambda request: requests.add(request.url))
    tab.goto(f"http://{page}/")
    wait_for(tab, "#headline", "'<b>slow</b>' is the bottleneck")
    wait_for(tab, "#notes", "'numbers' is throttled by '<b>slow</b>'")
    warned = tab.locator(".card.warning .name").all_text_contents
    until(lambda: warned() == ["<b>slow</b>"], warned)

    shell.write("hang", "")
    wait_for(tab, "#findings pre", "in process")
    (shell.folder / "hang").unlink()

    worker = view_when(page, lambda view: view["workers"])["workers"][0]
    os.kill(worker["pid"], signal.SIGSTOP)
    wait_for(tab, "#headline", f"Worker {worker['address']} is frozen")
    os.kill(worker["pid"], signal.SIGCONT)
    wait_for(tab, "#headline", "is the bottleneck")

    shell.write("finish", "")
    wait_for(tab, "#headline", "The run has ended: finished")
    run.wait()
    assert tab.locator(".card").count() == 2
    assert all(url.startswith(f"http://{page}/") for url in requests)


def totals_on(tab):
    return {
        cells[0].split()[0]: cells[1:]
        for row in tab.locator("#totals tr").all()
        if (cells := row.locator("td").all_text_contents())
    }


def test_the_outcome_and_totals_outlast_the_run(shell, tab):
    run = shell.start("txstorm", "run", shell.topology(FINITE_JOB), "--workers=2", "--ui")
    page = page_of(run)
    tab.goto(f"http://{page}/")
    wait_for(tab, "#findings .exception", "ValueError: <b>7</b> </script>")
    tab.evaluate("setTimeout = () => {}")  # As good as in a hidden tab.
    shell.write("finish", "")
    assert run.wait().status == 3

    def has_the_end():
        wait_for(tab, "#headline", "The run has ended: finished after")
        assert "with status 3" in tab.text_content("#aside")
        assert tab.text_content(".exception") == "ValueError: <b>7</b> </script>"
        assert totals_on(tab) == {
            "numbers": ["–", "1,010", "0", "0", "0"],
            "check": ["1,010", "0", "1,009", "1", "1"],
        }

    has_the_end()
    for _ in range(2):
        tab.reload()
        has_the_end()
    tab.goto(re.search("the final page is saved at (.*)", run.err)[1])
    has_the_end()

    with HTTPServer(("127.0.0.1", int(page.split(":")[1])), BaseHTTPRequestHandler) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        status = tab.goto(f"http://{page}/").status
        other.shutdown()
    assert status == 501  # The port's next user gets its own page, and the copy is gone.
    assert tab.evaluate("caches.keys()") == []


def test_a_run_that_was_killed_is_not_shown_as_live(run, tab):
    tab.goto(f"http://{page_of(run)}/")
    wait_for(tab, "#headline", "is the bottleneck")
    run.popen.kill()
    wait_for(tab, "#aside", "These figures are old")
    tab.reload()
    wait_for(tab, "#aside", "These figures are old")
    assert tab.locator(".card").count() == 2


def test_users_text_stays_text(show, tab):
    show(picture(hostile_histories()))
    assert sorted(tab.locator(".card .name").all_text_contents()) == sorted(HOSTILE)
    assert tab.locator(".stack").first.text_content() == "\n".join(HOSTILE)
    assert tab.text_content(".exception") == f"{HOSTILE[2]}: {' '.join(HOSTILE)}"
    assert tab.title() == f"{HOSTILE[0]} · txstorm"
    assert tab.text_content("#checkpoint") == "Checkpoint 7: 60 s ago, 2.0 kB."
    assert f"partition {HOSTILE[0]!r}, quiet for 9 s" in tab.text_content("#state")
    assert (tab.locator("img").count(), tab.locator("script").count()) == (0, 2)
    tab.set_viewport_size({"width": 360, "height": 700})
    until(lambda: tab.evaluate("document.documentElement.scrollWidth") == 360)  # It is redrawn.


def big_view():
    """Its streams have their sources' names, of which two differ only at the end."""
    long = "enrich_each_order_with_the_customers_"
    return picture(histories(tangle(38) | {f"{long}name": ["step3"], f"{long}city": ["step3"]}))


def card_width(tab):
    return tab.evaluate("document.querySelector('.card').getBoundingClientRect().width")


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (360, "dark")])
def test_dozens_of_components_with_cycles_are_legible(show, tab, width, scheme):
    tab.set_viewport_size({"width": width, "height": 800})
    tab.emulate_media(color_scheme=scheme)
    show(view := big_view())
    boxes = tab.eval_on_selector_all(
        ".card, .streams", "boxes => boxes.map(box => box.getBoundingClientRect())"
    )
    assert (len(boxes), tab.locator(".edge").count()) == (40 + len(view.edges), len(view.edges))
    for pair in combinations(boxes, 2):
        assert any(
            one["right"] < other["left"] or one["bottom"] < other["top"]
            for one, other in (pair, pair[::-1])
        )
    sizes = tab.eval_on_selector_all(
        "#graph div, #graph span, #graph bdi",
        """all => all.filter(one => one.offsetHeight).map(one => Math.round(
            parseFloat(getComputedStyle(one).fontSize)
            * one.getBoundingClientRect().height / one.offsetHeight))""",
    )
    assert min(sizes) >= 12
    spills = tab.eval_on_selector_all(
        "#graph .name",
        """names => names.filter(name => {
            const text = document.createRange();
            text.selectNodeContents(name);
            const [inner, outer] = [text, name.closest(".card, .streams")]
                .map(each => each.getBoundingClientRect());
            return inner.right > outer.right || inner.bottom > outer.bottom;
        }).length""",
    )
    assert spills == 0
    streams = tab.locator(".streams .name").all_inner_texts()
    assert sorted(streams) == sorted(edge.stream for edge in view.edges)
    assert "NaN" not in tab.locator("main").inner_html()
    assert tab.evaluate("document.documentElement.scrollWidth") == width
    red = tab.evaluate("+getComputedStyle(document.body).backgroundColor.match(/\\d+/)")
    assert (red > 128) == (scheme == "light")


def test_the_keyboard_zooms_the_graph_and_reaches_every_card(show, tab):
    show(view := big_view())
    actual = card_width(tab)
    for _ in range(5):  # Past the four buttons.
        tab.keyboard.press("Tab")
    tab.keyboard.press("+")
    assert card_width(tab) == pytest.approx(1.25 * actual, abs=1)
    tab.keyboard.press("f")
    assert tab.eval_on_selector(
        "#viewport", "it => it.scrollWidth <= it.clientWidth && it.scrollHeight <= it.clientHeight"
    )
    tab.keyboard.press("0")
    assert card_width(tab) == pytest.approx(actual, abs=1)

    before = tab.eval_on_selector("#viewport", "it => it.scrollLeft")
    tab.keyboard.press("ArrowRight")
    until(lambda: tab.eval_on_selector("#viewport", "it => it.scrollLeft") > before)

    for part in view.components:
        tab.keyboard.press("Tab")
        tab.evaluate("show(shown)")  # A refresh must not take the focus away.
        assert tab.evaluate("document.activeElement.ariaLabel") == part.name
    assert tab.locator(".edge.traced").count() == 1


def test_a_pinch_zooms_the_graph_on_a_phone(show, tab):
    tab.set_viewport_size({"width": 360, "height": 700})
    show(big_view())
    actual, touch = card_width(tab), tab.context.new_cdp_session(tab)
    for kind, span in ("touchStart", 40), ("touchMove", 80):
        points = [{"x": 180 + side * span, "y": 400} for side in (-1, 1)]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    until(lambda: card_width(tab) == pytest.approx(2 * actual, abs=1), lambda: card_width(tab))
