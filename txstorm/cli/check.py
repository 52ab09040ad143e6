"""`txstorm check`."""

import sys
from contextlib import redirect_stdout
from itertools import chain

from txstorm.check.codecs import unused_codecs
from txstorm.check.drawing import draw_mermaid, draw_tree
from txstorm.check.fields import find_missing_fields
from txstorm.check.lint import lint
from txstorm.check.recovery import find_doubts
from txstorm.check.timeouts import find_timeouts
from txstorm.cluster.files import lay_out, load_topology, merge_conf, unused_settings
from txstorm.config import KEYS
from txstorm.errors import TopologyError
from txstorm.mistakes import ErrorCollector
from txstorm.service.options import TopologyOptions, warn
from txstorm.topology.specs import specs_of
from txstorm.transport.declarations import check_security
from txstorm.transport.factory import make_trial_context


class Options(TopologyOptions):
    synopsis = "FILE.py [--mermaid] [--config storm.yaml] [-o KEY=VALUE]..."
    longdesc = "Imports the file, and names its topology's mistakes or draws its graph."
    optFlags = [["mermaid", None, "Draw the graph as a Mermaid flowchart."]]

    def execute(self) -> int:
        files = self.read_files()
        errors = ErrorCollector()
        with redirect_stdout(sys.stderr):  # What the file prints is no part of the drawing.
            path, topology = load_topology(self["topology"], files | self.overrides)
        with errors.noting():
            given = merge_conf(files, topology.config, self.overrides)
            for warning in unused_settings(given):
                warn(warning)
            secret = given.get(KEYS["secret"]) or "`run` and `submit` make one"
            layout = lay_out(path, topology, self.overrides | {KEYS["secret"]: secret}, files)
            for warning in chain(unused_codecs(layout), find_doubts(layout)):
                warn(warning)
            for mistake in chain(find_timeouts(layout), find_missing_fields(layout)):
                errors.add(TopologyError(mistake))
            check_security(make_trial_context(layout.conf), layout.settings)
        for spec in specs_of(topology).values():
            for finding in lint(spec):
                errors.add(TopologyError(finding))
        errors.raise_any()

        encoding = sys.stdout.encoding
        is_ascii = encoding != "utf-8"
        drawing = draw_mermaid(layout) if self["mermaid"] else draw_tree(layout, is_ascii)
        print(drawing.encode(encoding, "backslashreplace").decode(encoding), flush=True)
        print(f"txstorm: found no mistakes in {path}", file=sys.stderr)
        return 0
