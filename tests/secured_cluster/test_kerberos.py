"""Kerberos to Nimbus, with MIT's KDC."""

import shutil
import subprocess

import pytest

from storm_cluster.harness import until
from support.pages import blocks
from support.processes import WORDCOUNT
from txstorm.cluster.storm import security


@pytest.fixture
def cache(cluster, tmp_path, monkeypatch):
    """An empty ticket cache, in place of the one that the sandbox filled."""
    monkeypatch.setenv("KRB5CCNAME", str(tmp_path / "tickets"))
    return tmp_path / "tickets"


def login(cluster, **options):
    text = " ".join(
        f'{key}="{value}"' for key, value in {"serviceName": "storm", **options}.items()
    )
    cluster.write("my.jaas", f"StormClient {{ Krb5LoginModule required {text}; }};")
    return "-o", f"{security.JAAS_FILE}=my.jaas"


def kinit(cluster, *options):
    subprocess.run(["kinit", *options, "-kt", cluster.client / "users.keytab", "user"], check=True)


def test_with_no_ticket_the_user_is_told_to_get_one(cluster, cache):
    assert "no valid Kerberos ticket" in (line := cluster.refusal())
    assert line.endswith("run kinit")


def test_an_expired_ticket_is_named(cluster, cache):
    kinit(cluster, "-l", "2s")
    until(lambda: subprocess.run(["klist", "-s"]).returncode)
    assert cluster.refusal().endswith("your Kerberos ticket has expired: run kinit")


def test_the_jaas_file_may_name_a_cache(cluster, cache):
    kinit(cluster, "-c", f"{cache}2")
    cluster.txstorm("list", *login(cluster, useTicketCache="true", ticketCache=f"{cache}2"))


def test_a_keytab_stands_in_for_a_ticket_and_leaves_the_cache_alone(cluster, cache):
    keytab = {"useKeyTab": "true", "keyTab": cluster.client / "users.keytab"}
    cluster.txstorm("list", *login(cluster, **keytab, useTicketCache="true", principal="user"))
    assert not cache.exists()
    assert "gives no Kerberos ticket" in cluster.refusal(*login(cluster, **keytab, principal="bo"))


def test_a_wrong_service_is_named(cluster):
    assert "not found in Kerberos database" in cluster.refusal(*login(cluster, serviceName="hive"))


def test_a_ticket_for_another_service_is_rejected(cluster):
    assert "rejects our Kerberos ticket" in cluster.refusal(
        *login(cluster, serviceName="zookeeper")
    )


def test_a_password_does_not_stand_in_for_a_ticket(cluster):
    digest = "-o", f"storm.thrift.transport={security.DIGEST}"
    assert "rejects" in cluster.refusal(*login(cluster, username="user", password="x"), *digest)


def test_the_manuals_example_runs(cluster):
    shutil.copytree(WORDCOUNT.parent, cluster.folder / "examples")
    done = cluster.start("sh", "-ec", *blocks("docs/guide/secured.md", "sh")).wait(300)
    assert (done.status, done.out) == (0, "refused\n"), done.err
    assert "wordcount is removed" in done.err


def test_the_manuals_settings_log_in(cluster):
    page = "docs/guide/secured.md"
    cluster.write("my.jaas", blocks(page, "text")[0])
    cluster.write("my.yaml", blocks(page, "yaml")[0].replace("/etc/storm/client.jaas", "my.jaas"))
    cluster.txstorm("list", "--config=my.yaml")
