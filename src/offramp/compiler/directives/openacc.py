"""OpenACC 3.3."""

from offramp.compiler.directives.table import Table, refusing

_CONSTRUCTS = (
    "atomic, cache, data, declare, enter data, exit data, host_data, init, kernels, loop, parallel, routine, serial, "
    "set, shutdown, update, wait"
)

TABLE = Table({}, {}, refusing({_CONSTRUCTS: "write the OpenMP directive, with omp(...)"}), {})
