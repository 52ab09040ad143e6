"""The word count on the transports other than netty, which test_wordcount.py covers."""

from collections import Counter

import pytest

from support.processes import ROOT, WORDCOUNT, parse_counts

pytestmark = pytest.mark.large


@pytest.mark.parametrize(
    ("transport", "workers"),
    [
        ("txstorm.plugins.zeromq.Context", 2),
        ("txstorm_unix.Context", 2),
        ("txstorm.plugins.local.Context", 1),
    ],
)
def test_one_setting_moves_the_word_count(shell, monkeypatch, tmp_path_factory, transport, workers):
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("h")))
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "examples" / "unix-transport"))
    text = (ROOT / "docs/reference/transports.md").read_text(encoding="utf-8") * 2
    options = "-o", f"input={shell.write('in.txt', text)}", "--workers", workers
    done = shell.run(
        "txstorm", "run", WORDCOUNT, *options, "-o", f"storm.messaging.transport={transport}"
    )
    assert (done.status, parse_counts(done.out)) == (0, Counter(text.split()))
    assert done.err.startswith("component"), "something was logged"
