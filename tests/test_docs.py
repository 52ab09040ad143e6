"""The manual's examples run, and its table of settings is true."""

import re
import shutil

import msgspec
import pytest
import yaml

from support.processes import ROOT, WORDCOUNT, free_ports
from txstorm.config import Settings


def blocks(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    ("page", "index"), [("README.md", 0), *(("docs/topologies.md", n) for n in range(3))]
)
def test_a_topology_prints_what_its_page_says(shell, page, index):
    file = shell.write("page.py", blocks(page, "python")[index])
    run = shell.run("txstorm", "run", file, "--workers=2")
    assert (run.status, run.out) == (0, blocks(page, "text")[index])


def test_the_commands_for_running_workers(shell):
    shutil.copytree(WORDCOUNT.parent, shell.folder / "examples")
    shell.write("README.md", "b a b")
    page = "docs/running.md"
    assert shell.run(*blocks(page, "console")[0].split()[1:]).out == "b 2\na 1\n"

    first, second = free_ports(2)

    def with_free_ports(text):
        return re.sub("670[01]", lambda port: str(first if port[0] == "6700" else second), text)

    by_hand = shell.run("sh", "-ec", with_free_ports(blocks(page, "sh")[0]))
    assert "\nb 2\n" in by_hand.out
    secret, assignment = blocks(page, "yaml")
    assert (shell.folder / "assignment.yaml").read_text() == with_free_ports(assignment)
    assert Settings.from_conf(yaml.safe_load(secret)).authentication


def test_every_setting_is_listed_with_its_default():
    text = (ROOT / "docs/configuration.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `(\w+\.[\w.]+)` \| `(.*?)` \|", text, re.MULTILINE)
    assert {key: yaml.safe_load(default) for key, default in rows} == msgspec.to_builtins(
        Settings()
    )
