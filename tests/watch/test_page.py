"""The live page in Chromium. It needs the `browser` extra, and `chromium` on the PATH."""

import os
import shutil
import signal
from itertools import combinations

import msgspec
import pytest

from support.processes import PATIENCE, until
from support.statuses import HOSTILE, histories, hostile_histories, tangle
from support.watching import page_of, view_when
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
    tab = browser.new_page(viewport={"width": 1280, "height": 800})
    tab.set_default_timeout(1000 * PATIENCE)
    errors = []
    tab.on("pageerror", lambda error: errors.append(error))
    tab.on("console", lambda line: "Security Policy" in line.text and errors.append(line.text))
    yield tab
    tab.close()
    assert errors == []


@pytest.fixture
def run(shell):
    return shell.start("txstorm", "run", shell.topology(JOB), "--workers=2", "--ui")


def wait_for(tab, selector, text):
    tab.locator(selector, has_text=text).first.wait_for()


def show(tab, run, view):
    tab.route("**/view", lambda route: route.fulfill(body=msgspec.json.encode(view)))
    tab.goto(f"http://{page_of(run)}/")
    tab.locator(".card").first.wait_for()


def test_it_follows_a_run_through_its_troubles_to_its_end(shell, run, tab):
    page, requests = page_of(run), set()
    tab.on("request", lambda request: requests.add(request.url))
    tab.goto(f"http://{page}/")
    wait_for(tab, "#headline", "'<b>slow</b>' is the bottleneck")
    wait_for(tab, "#findings", "'numbers' is throttled by '<b>slow</b>'")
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
    assert requests == {f"http://{page}/", f"http://{page}/view"}


def test_users_text_stays_text(run, tab):
    show(tab, run, picture(hostile_histories()))
    assert sorted(tab.locator(".card .name").all_text_contents()) == sorted(HOSTILE)
    assert tab.locator("pre").text_content() == "\n".join(HOSTILE)
    assert tab.title() == f"{HOSTILE[0]} · txstorm"
    assert (tab.locator("img").count(), tab.locator("script").count()) == (0, 1)
    tab.set_viewport_size({"width": 360, "height": 700})
    until(lambda: tab.evaluate("document.documentElement.scrollWidth") == 360)  # It is redrawn.


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (360, "dark")])
def test_dozens_of_components_with_cycles_do_not_overlap(run, tab, width, scheme):
    tab.set_viewport_size({"width": width, "height": 800})
    tab.emulate_media(color_scheme=scheme)
    view = picture(histories(tangle(40)))
    show(tab, run, view)
    # In one call, since a redraw in between would leave cards that have no size.
    boxes = tab.evaluate(
        "[...document.querySelectorAll('.card')].map(card => card.getBoundingClientRect())"
    )
    assert (len(boxes), tab.locator(".edge").count()) == (40, len(view.edges))
    for pair in combinations(boxes, 2):
        assert any(
            one["right"] < other["left"] or one["bottom"] < other["top"]
            for one, other in (pair, pair[::-1])
        )
    assert "NaN" not in tab.locator("main").inner_html()
    assert tab.evaluate("document.documentElement.scrollWidth") == width
    red = tab.evaluate("+getComputedStyle(document.body).backgroundColor.match(/\\d+/)")
    assert (red > 128) == (scheme == "light")
