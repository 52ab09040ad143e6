"""Every case, by name. Each asks only what `txstorm.interfaces` promises."""

from txstorm.testing.conformance.bench import Case
from txstorm.testing.conformance.cases import closing, delivery, flow, leaks, links, reports

CASES = {
    each.name: each
    for module in (delivery, flow, links, closing, leaks, reports)
    for each in vars(module).values()
    if isinstance(each, Case)
}
