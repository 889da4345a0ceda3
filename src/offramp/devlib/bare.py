"""CUDA-style kernels: teams and threads numbered in three dimensions, with x changing fastest, as a GPU's are."""

from offramp.core.errors import DeviceError
from offramp.core.native import native
from offramp.core.primitives import context, quotient, remainder


@native(inline=True)
def begin(grid_x: int, grid_y: int, grid_z: int, block_x: int, block_y: int, block_z: int) -> None:
    own = context()
    if own.num_threads != block_x * block_y * block_z or own.num_teams != grid_x * grid_y * grid_z:
        raise DeviceError(f"this kernel can have only {own.num_teams} teams of {own.num_threads} threads here")
    own.grid_y, own.grid_z, own.block_y, own.block_z = grid_y, grid_z, block_y, block_z


@native(inline=True)
def _size(total: int, y: int, z: int, dim: int) -> int:
    if not 0 <= dim <= 2:
        raise ValueError(f"a dimension is 0, 1 or 2, not {dim}")
    return quotient(total, y * z) if dim == 0 else y if dim == 1 else z


@native(inline=True)
def _position(number: int, total: int, y: int, z: int, dim: int) -> int:
    x = quotient(total, y * z)
    return remainder(quotient(number, 1 if dim == 0 else x if dim == 1 else x * y), _size(total, y, z, dim))


@native(inline=True)
def thread_id(dim: int) -> int:
    own = context()
    return _position(own.thread_num, own.num_threads, own.block_y, own.block_z, dim)


@native(inline=True)
def block_id(dim: int) -> int:
    own = context()
    return _position(own.team_num, own.num_teams, own.grid_y, own.grid_z, dim)


@native(inline=True)
def block_dim(dim: int) -> int:
    own = context()
    return _size(own.num_threads, own.block_y, own.block_z, dim)


@native(inline=True)
def grid_dim(dim: int) -> int:
    own = context()
    return _size(own.num_teams, own.grid_y, own.grid_z, dim)
