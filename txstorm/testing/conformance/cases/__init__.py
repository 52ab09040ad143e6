"""Every case, by name. Each asks only what `txstorm.interfaces` promises."""

from txstorm.testing.conformance.bench import Case
from txstorm.testing.conformance.cases import closing, connecting, delivery, flow, security

CASES = {
    each.run.__name__: each
    for module in (delivery, flow, connecting, closing, security)
    for each in vars(module).values()
    if isinstance(each, Case)
}
FIRST_CASE = next(iter(CASES))
"""Every other case needs what this one checks."""
