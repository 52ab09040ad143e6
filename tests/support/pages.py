"""The examples in the manual's pages."""

import re

from support.processes import ROOT


def blocks(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def with_ports(text, ports):
    """Put `ports` in the place of the manual's 6700 and 6701."""
    return re.sub("670([01])", lambda port: str(ports[int(port[1])]), text)
