import shutil

from storm_cluster.harness import until
from support.processes import ROOT


def test_an_unchanged_streamparse_project(cluster):
    shutil.copytree(ROOT / "tests/legacy/project", cluster.folder / "shop")
    done = cluster.txstorm(
        "submit", "shop/topologies/orders.py", "-o", "txstorm.streamparse.env=prod"
    )
    assert "orders is up, on 2 workers" in done.err
    until(lambda: "all orders are in" in cluster.logs("orders"), lambda: cluster.logs("orders"))
    assert cluster.logs("orders").count("good day from orders") == 1
    assert cluster.errors("orders") == []

    (resources,) = cluster.sandbox.glob("local/**/stormdist/orders-*/resources")
    assert (resources / "site-packages/iniconfig").is_dir()
    assert "hunter2" not in (resources / "app/config.json").read_text()
