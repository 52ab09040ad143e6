"""A whole streamparse project, through the commands."""

import json
import re
import shutil
import signal
import sys

import pytest

from support.processes import ROOT
from txstorm.cluster.storm.client.project import Project
from txstorm.errors import ConfigError
from txstorm.streamparse.project import StreamparseProject

pytestmark = pytest.mark.large

ENV = "txstorm.streamparse.env"
FILE = "shop/topologies/orders.py"


@pytest.fixture
def shop(tmp_path):
    return shutil.copytree(ROOT / "tests/legacy/project", tmp_path / "shop")


def find(shop, env=None):
    return StreamparseProject.find(shop.parent / FILE, {ENV: env})


def test_it_runs_until_it_is_interrupted(shell, shop):
    run = shell.start("txstorm", "run", FILE, "--workers=2", "-o", f"{ENV}=dev")
    run.expect("all orders are in")
    run.popen.send_signal(signal.SIGINT)
    assert run.wait().status == 130, run.err
    totals = ["total ada 42", "total bo 7", "total cy 1", "total di 4"]
    assert sorted(run.out.splitlines()) == totals
    assert re.findall(r"#\w+\] (.*)", run.err) == ["hello from orders", "all orders are in"]


def test_it_is_checked_in_an_environment(shell, shop):
    run = shell.run("txstorm", "check", FILE, "-o", f"{ENV}=prod")
    assert run.status == 0, run.err
    assert "bolt Total, 3 tasks" in run.out


def test_without_the_extra(shell, shop):
    code = "import sys; sys.modules['streamparse'] = None; import txstorm.__main__"
    run = shell.run(sys.executable, "-c", code, "run", FILE, "-o", f"{ENV}=dev")
    assert run.status == 1
    assert run.err.endswith("needs an extra: pip install 'txstorm[streamparse]'\n")


def test_the_manuals_topology_gives_the_same_before_and_after_moving(shell, shop):
    page = (ROOT / "docs/guide/streamparse.md").read_text(encoding="utf-8")
    source = re.search(r"^```python\n(.*?)^```", page, re.DOTALL | re.MULTILINE)[1]
    shell.write("shop/topologies/before.py", source)
    shell.write("shop/topologies/after.py", source.replace("from streamparse", "from txstorm"))
    runs = [
        shell.start("txstorm", "run", f"shop/topologies/{name}.py", "-o", f"{ENV}=dev")
        for name in ("before", "after")
    ]
    for run in runs:
        run.expect("hello, ada\n")
        run.popen.terminate()
    assert [run.wait().status for run in runs] == [143, 143]


@pytest.mark.parametrize(
    ("text", "env", "complaint"),
    [
        (None, None, f"choose one, as in -o {ENV}=dev"),
        (None, "porod", "did you mean 'prod'"),
        ('{"envs": ', None, "cannot read .*config.json: Expecting value"),
        ('{"topology_specs": "topologies", "envs": [1]}', None, "'envs' must be an object"),
        ('{"topology_specs": "topologies", "serializer": "msgpack"}', None, "other than json"),
    ],
)
def test_a_mistake_in_config_json(shop, text, env, complaint):
    if text:
        (shop / "config.json").write_text(text)
    with pytest.raises(ConfigError, match=complaint):
        find(shop, env)


def test_config_json_may_have_a_bom_or_be_missing(shop):
    config = shop / "config.json"
    config.write_text(config.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert find(shop, "dev").options == {"greeting": "hello", "pystorm.log.level": "info"}
    config.unlink()
    assert (find(shop, "dev").env, find(shop).source) == ("dev", shop / "src")


def test_another_programs_config_json_is_ignored(tmp_path):
    (tmp_path / "config.json").write_text("// not even JSON")
    assert StreamparseProject.find(tmp_path / "job.py", {}) is None


def test_only_code_data_and_options_go_to_a_cluster(shop):
    (shop / "fabfile.py").touch()
    legacy = find(shop, "prod")
    assert sorted(Project(legacy.topology, [], [], [], legacy).files) == [
        *("src/orders.txt", "src/shop/__init__.py", "src/shop/bolts.py", "src/shop/spouts.py"),
        "topologies/orders.py",
    ]
    assert json.loads(legacy.config_for_nodes()) == {
        "topology_specs": "topologies",
        "envs": {"prod": {"options": {"greeting": "good day"}}},
    }


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows_with_a_number_for_its_level(shop, encoding):
    config = {"topology_specs": "topologies", "envs": {"only": {"log": {"level": 10}}}}
    (shop / "config.json").write_text(json.dumps(config, indent=1), encoding, newline="\r\n")
    assert find(shop).options == {"pystorm.log.level": "10"}
