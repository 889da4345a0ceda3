"""What the driver's entry points do, a topic to a module. Importing them fills the table of entries."""

from cuda.bindings import driver

from offramp.vgpu.driver.api import contexts, copies, devices, kernels, lookup, memory, modules, streams
from offramp.vgpu.driver.entries import ENTRIES

__all__ = ["NAMES", "contexts", "copies", "devices", "kernels", "lookup", "memory", "modules", "streams"]

# Those that we implement, and all the others that NVIDIA's bindings know.
NAMES = sorted({*ENTRIES, *(name for name in dir(driver) if name.startswith("cu") and name[2].isupper())})
