from txstorm.topology.tuples cimport Tuple
from txstorm.worker.routing.route cimport Route

cpdef list emit_row(Route route, row, Tuple parent, Py_ssize_t trees, direct_task, list overfilled)
