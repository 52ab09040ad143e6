"""Every case, by name. Each asks only what `txstorm.interfaces` promises."""

from txstorm.testing.conformance.bench import Case
from txstorm.testing.conformance.cases import closing, connecting, delivery, flow, leaks, reporting

CASES = {
    each.name: each
    for module in (delivery, flow, connecting, closing, leaks, reporting)
    for each in vars(module).values()
    if isinstance(each, Case)
}
