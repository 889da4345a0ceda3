"""OpenMP and OpenACC offloading for Python."""

from offramp.core.errors import CompileError, DeviceError

__all__ = ["CompileError", "DeviceError"]
