"""The commands that drive a Storm cluster. They import the `cluster` extra only when they run."""

from txstorm.cli.cluster import options

COMMANDS = [
    ["submit", None, options.Submit, "Run a topology on a Storm cluster."],
    ["list", None, options.List, "List a cluster's topologies."],
    ["deactivate", None, options.Deactivate, "Pause a topology's spouts."],
    ["activate", None, options.Activate, "Resume a topology's spouts."],
    ["rebalance", None, options.Rebalance, "Spread a topology over the cluster afresh."],
    ["kill", None, options.Kill, "Remove a topology from the cluster."],
    ["sandbox", None, options.Sandbox, "Try a Storm cluster on this machine."],
]
