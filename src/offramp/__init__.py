"""OpenMP and OpenACC offloading for Python."""

from offramp import gpu
from offramp.api.arrays import DeviceArray, to_device
from offramp.api.choice import current_device, device, devices
from offramp.api.jit import CompiledFunction, jit
from offramp.api.routines import (
    omp_get_initial_device,
    omp_get_max_threads,
    omp_get_num_devices,
    omp_get_num_procs,
    omp_get_num_teams,
    omp_get_num_threads,
    omp_get_team_num,
    omp_get_thread_limit,
    omp_get_thread_num,
    omp_get_wtime,
    omp_in_parallel,
    omp_is_initial_device,
    omp_set_num_threads,
)
from offramp.core.errors import CompileError, DeviceError
from offramp.core.standards import acc, omp

__all__ = [
    "CompileError",
    "CompiledFunction",
    "DeviceArray",
    "DeviceError",
    "acc",
    "current_device",
    "device",
    "devices",
    "gpu",
    "jit",
    "omp",
    "omp_get_initial_device",
    "omp_get_max_threads",
    "omp_get_num_devices",
    "omp_get_num_procs",
    "omp_get_num_teams",
    "omp_get_num_threads",
    "omp_get_team_num",
    "omp_get_thread_limit",
    "omp_get_thread_num",
    "omp_get_wtime",
    "omp_in_parallel",
    "omp_is_initial_device",
    "omp_set_num_threads",
    "to_device",
]
