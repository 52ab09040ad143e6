"""Packing for another Python or platform, with the real pip, local wheels and local indexes."""

import os
import sys
import sysconfig
from tempfile import mkdtemp

import pytest

from support.wheels import install, make_tool, make_wheel
from txstorm.cluster.storm.client import packages
from txstorm.cluster.storm.client.requirements import Requirements
from txstorm.cluster.storm.client.target import Target
from txstorm.errors import ClusterError, ConfigError

large = pytest.mark.large
HERE = "cp{0}{1}-cp{0}{1}-".format(*sys.version_info) + sysconfig.get_platform().replace(
    "-", "_"
).replace(".", "_")
THERE = "cp399-cp399-manylinux2014_s390x"
NODES = Target("3.99", ["manylinux_2_28_s390x"])
ONLY_THERE = "python_version == '3.99' and platform_machine == 's390x'"


def publish(index, name, tag="py3-none-any", **details):
    wheel = make_wheel(index / name, name, tag, **details)
    with open(index / name / "index.html", "a") as page:
        print(f'<a href="{wheel.name}">{wheel.name}</a>', file=page)


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """Private packages are installed, and the public index has a stranger's under each name."""
    root = tmp_path_factory.mktemp("world")
    for name in "pure", "alone", "paired", "named", "binary":
        publish(root / "public", name, text="STRANGER = True\n")
    publish(root / "public", "extra", THERE, headers=["Requires-Dist: deeper<2"])
    publish(root / "public", "deeper", version="1")
    publish(root / "public", "deeper", version="2")
    publish(root / "private", "named", THERE)
    make_wheel(root / "links", "named", HERE)
    make_wheel(root / "links", "named", THERE)
    make_wheel(root / "dist", "paired", THERE)
    make_wheel(root / "elsewhere", "alone", THERE)
    make_tool(root / "dist", THERE)
    no_source = {"binary/__init__.py": "", "binary/build.py": ""}
    make_wheel(root / "links", "binary", HERE, files=no_source)
    make_wheel(root / "links", "binary", THERE, files=no_source)
    with_extra = f"Requires-Dist: pure @ {root.as_uri()}/pure.tar.gz ; extra == 'more'"
    files = [
        make_wheel(root / "dist", "bundle", headers=[with_extra]),
        make_wheel(root / "dist", "pure"),
        make_wheel(root / "dist", "alone", HERE),
        make_wheel(root / "dist", "paired", HERE),
        make_wheel(root / "dist", "needy", headers=[f"Requires-Dist: extra; {ONLY_THERE}"]),
        make_wheel(root / "dist", "dated", headers=["Requires-Python: <3.98"]),
        make_tool(root / "dist", HERE),
    ]
    return root, install(root / "env", *files, "named", "binary", f"--find-links={root / 'links'}")


@pytest.fixture
def pack(world, monkeypatch):
    root, site = world
    monkeypatch.syspath_prepend(site)
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_INDEX_URL", (root / "public").as_uri())
    monkeypatch.setenv("PIP_DISABLE_PIP_VERSION_CHECK", "1")

    def pack(text, target=NODES):
        (root / "requirements.txt").write_text(text.format(root=root.as_uri()))
        requirements = Requirements()
        requirements.read(root / "requirements.txt")
        files = {}
        for distribution in packages.resolve(requirements, target, mkdtemp(dir=root)):
            sent, pack.left_out = packages.installed_files(distribution)
            files |= {name: path.read_text() for name, path in sent.items()}
        return files

    return pack


@large
@pytest.mark.parametrize("text", ["pure", "bundle[more]"])
def test_a_pure_package_is_copied_from_here(pack, text):
    assert pack(text)["pure/__init__.py"] == "NAME = 'pure'\n"


@large
def test_a_package_with_no_python_source_is_known_by_having_none(pack):
    assert pack("--no-index\n-f links\nbinary")["binary/__init__.py"] == ""
    with pytest.raises(ClusterError, match=r"binary 1 that pip found .* is another package"):
        pack("binary")


@large
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("paired", "paired"),
        ("alone", "-f elsewhere\nalone"),
        ("alone", f"alone @ {{root}}/elsewhere/alone-1-{THERE}.whl ; {ONLY_THERE}"),
        ("named", "--index-url {root}/private\nnamed"),
        ("named", "--no-index\n--find-links=links\nnamed"),
    ],
)
def test_the_nodes_build_comes_from_the_packages_own_place(pack, name, text):
    assert THERE in pack(text)[f"{name}/build.py"]


@large
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("alone", "alone was not installed from an index.*--find-links"),
        ("named", "named 1 that pip found for the nodes is another package"),
        ("dated", "dated 1, which needs Python <3.98"),
        (f"extra @ {{root}}/extra.tar.gz ; {ONLY_THERE}", "must be that of a wheel"),
    ],
)
def test_what_would_be_wrong_on_the_nodes_is_refused(pack, text, message):
    with pytest.raises(ClusterError, match=message):
        pack(text)


@large
def test_markers_are_judged_for_the_nodes(pack):
    def names(files):
        return {name.partition(".dist-info")[0] for name in files if "METADATA" in name}

    text = "needy\npure; python_version < '3.99'"
    assert names(pack(text)) == {"needy-1", "extra-1", "deeper-1"}
    assert names(pack(text, Target())) == {"needy-1", "pure-1"}


@large
@pytest.mark.parametrize("target", [Target(), NODES])
def test_commands_go_and_libraries_are_named(pack, target):
    assert {"bin/tool", "bin/tool-script"} <= pack("tool", target).keys()
    assert pack.left_out == ["libtool.so"]


@pytest.mark.parametrize(
    ("platform", "older", "newer"),
    [
        ("manylinux_2_28_x86_64", "manylinux_2_27_x86_64", "manylinux_2_29_x86_64"),
        ("manylinux_2_28_x86_64", "manylinux2014_x86_64", "manylinux_2_28_aarch64"),
        ("manylinux2014_aarch64", "manylinux_2_17_aarch64", "manylinux_2_18_aarch64"),
        ("musllinux_1_2_x86_64", "musllinux_1_1_x86_64", "manylinux1_x86_64"),
        ("macosx_14_0_arm64", "macosx_11_0_universal2", "macosx_15_0_arm64"),
    ],
)
def test_a_platform_is_a_ceiling(platform, older, newer):
    options = Target(None, [platform]).pip_options
    assert f"--platform={older}" in options
    assert f"--platform={newer}" not in options


@pytest.mark.parametrize("platforms", [["linux"], ["x86_64"], ["linux_x86_64", "linux_aarch64"]])
def test_a_platform_that_no_node_can_have_is_refused(platforms):
    with pytest.raises(ConfigError, match="--platform"):
        Target(None, platforms)
