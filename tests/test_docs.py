"""The manual's examples run, and what it says of settings and source files is true."""

import re
import shutil
import subprocess
import sys

import msgspec
import pytest
import yaml

from support.pages import blocks
from support.processes import ROOT, WORDCOUNT, free_ports
from txstorm.config import Settings
from txstorm.testing.conformance.cases import CASES


@pytest.mark.parametrize(
    "page",
    ["README.md", *(f"docs/guide/{n}.md" for n in ("topologies", "failures", "async", "batching"))],
)
def test_a_topology_prints_what_its_page_says(shell, page):
    file = shell.write("page.py", blocks(page, "python")[0])
    run = shell.run("txstorm", "run", file, "--workers=2")
    assert (run.status, run.out) == (0, blocks(page, "text")[0])


def test_the_batching_bolt_prints_what_its_page_says(shell):
    page = "docs/guide/batching.md"
    run = shell.run("txstorm", "run", shell.write("page.py", blocks(page, "python")[1]))
    assert (run.status, run.out) == (0, blocks(page, "text")[1])


def test_the_commands_for_running_workers(shell):
    shutil.copytree(WORDCOUNT.parent, shell.folder / "examples")
    shell.write("README.md", "b a b")
    (command,) = blocks("docs/guide/running.md", "console")
    assert shell.run(*command.split()[1:]).out == "b 2\na 1\n"

    page = "docs/guide/machines.md"
    first, second = free_ports(2)

    def with_free_ports(text):
        return re.sub("670[01]", lambda port: str(first if port[0] == "6700" else second), text)

    by_hand = shell.run("sh", "-ec", with_free_ports(blocks(page, "sh")[0]))
    assert "\nb 2\n" in by_hand.out
    *_, assignment = blocks(page, "yaml")
    assert (shell.folder / "assignment.yaml").read_text() == with_free_ports(assignment)


def test_the_tutorial_shows_the_whole_of_its_package():
    page, package = "docs/guide/writing-a-transport.md", ROOT / "examples" / "unix-transport"
    *module, test = blocks(page, "python")
    assert "\n\n".join(module) == (package / "txstorm_unix.py").read_text()
    assert test == (package / "test_conformance.py").read_text()
    assert blocks(page, "toml") == [(package / "pyproject.toml").read_text()]


def test_the_conformance_kit_runs_from_pytest_as_the_manual_says(shell):
    shell.write("test_mine.py", blocks("docs/reference/transports.md", "python")[0])
    done = shell.run("pytest", "-q", "-k", "close_twice")
    assert done.status == 0
    assert f"1 passed, {len(CASES) - 1} deselected" in done.out


def test_every_conformance_case_is_listed():
    text = (ROOT / "docs/reference/transports.md").read_text(encoding="utf-8")
    table = text.partition("| Subject | Cases |")[2].partition("\n\n")[0]
    assert sorted(re.findall(r"`(\w+)`", table)) == sorted(CASES)


def test_every_setting_is_listed_with_its_default():
    text = (ROOT / "docs/reference/settings.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `(\w+\.[\w.]+)` \| `(.*?)` \|", text, re.MULTILINE)
    assert {key: yaml.safe_load(default) for key, default in rows} == msgspec.to_builtins(
        Settings()
    )


def test_the_api_reference_is_up_to_date():
    made = subprocess.check_output([sys.executable, "-X", "utf8", ROOT / "docs/tools/api.py"])
    assert made == (ROOT / "docs/reference/api.md").read_bytes(), "run `make docs`"


def test_every_source_path_in_the_manual_exists():
    """A path starts at the checkout or, on the pages about internals, perhaps inside txstorm/."""
    in_checkout = r"(?:\.ci|benchmarks|docs|examples|fuzz|tests|twisted|txstorm)/[\w./-]*"
    in_package = r"(?<=`)(?!build/)\w[\w/]*/(?:\w+\.(?:py|pyx|pxd|js))?(?=`)"
    missing = []
    for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]:
        text = page.read_text(encoding="utf-8")
        paths = re.findall(rf"(?<![\w./-]){in_checkout}", text)
        if page.parent.name == "internals":
            paths += [
                f"txstorm/{path}" for path in re.findall(in_package, text) if path not in paths
            ]
        missing += [(page.name, path) for path in paths if not (ROOT / path.rstrip(".")).exists()]
    assert not missing


@pytest.mark.parametrize("page", ["README.md", "CHANGELOG.md"])
def test_links_into_the_manual_lead_to_a_heading(page):
    """`make docs` checks the links inside the manual."""
    links = re.findall(r"\]\((docs/[^)#]+)#?(.*?)\)", (ROOT / page).read_text(encoding="utf-8"))
    assert links
    for path, anchor in links:
        headings = re.findall(r"(?m)^#+ (.*)", (ROOT / path).read_text("utf-8", errors="ignore"))
        assert anchor in {
            "",
            *(re.sub(r"[^\w ]", "", h).lower().replace(" ", "-") for h in headings),
        }
