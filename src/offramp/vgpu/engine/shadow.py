"""The race checker's memory of earlier accesses.

Each four bytes of memory have a cell of four records. From the top bits down, a record is the block, the block's
time, the thread, the instruction, and flags; the launch sets the widths. Cells are made a chunk at a time, when
memory is first touched, so they take about eight times as much room as that memory.
"""

from offramp.core.native import Address, Pointer, native
from offramp.core.primitives import reinterpret
from offramp.devlib.libc import memset
from offramp.vgpu.engine.code import Instruction, Words
from offramp.vgpu.engine.state import Launch, Region
from offramp.vgpu.engine.storage import take, take_for_checker

BYTES = 0b1111  # which of the cell's four the access touched
WRITE = 1 << 4
ATOMIC = 1 << 5
WARP_AGREES = 1 << 6  # others of the writer's warp wrote the same value
BLOCK_AGREES = 1 << 7
WHOLE_WARP = 1 << 8  # the lanes made it together, as one thread
SITE_SHIFT = 9
RECORD_BITS = 63

RECORDS = 4
CHUNK_BITS = 8  # of the memory that a chunk is for
CHUNK_SIZE = (1 << CHUNK_BITS) // 4 * RECORDS * 8

Chunks = Pointer[Pointer[int]]


@native(inline=True)
def _field(record: int, low: int, high: int) -> int:
    return (record & ~(-1 << (high & 63))) >> (low & 63)


@native(inline=True)
def block_of(launch: Launch, record: int) -> int:
    return record >> (launch.block_shift & 63)


@native(inline=True)
def time_of(launch: Launch, record: int) -> int:
    return _field(record, launch.time_shift, launch.block_shift)


@native(inline=True)
def thread_of(launch: Launch, record: int) -> int:
    return _field(record, launch.thread_shift, launch.time_shift)


@native(inline=True)
def instruction_of(launch: Launch, record: int) -> Instruction:
    return launch.code + _field(record, SITE_SHIFT, launch.thread_shift)


@native(inline=True)
def _chunk_count(region: Region) -> int:
    return (region.size >> CHUNK_BITS) + 1


@native(inline=True)
def prepare(launch: Launch, region: Region) -> bool:
    """Gives a region a table of chunks for this launch. False if the host is out of memory."""
    if region.shadow_owner != launch.number:
        region.shadow = reinterpret(Chunks, take(launch, 8 * _chunk_count(region)))
        region.shadow_owner = launch.number if region.shadow else 0
    return bool(region.shadow)


@native(cold=True)
def _new_chunk(launch: Launch) -> Pointer[int]:
    chunk = launch.spare_chunks
    if not chunk:
        launch.tally.checker_bytes += 8  # its entry in the table
        return reinterpret(Words, take_for_checker(launch, CHUNK_SIZE))
    launch.spare_chunks = reinterpret(Words, chunk[0])
    memset(reinterpret(Address, chunk), 0, CHUNK_SIZE)
    return chunk


@native(inline=True)
def cell_at(launch: Launch, chunks: Pointer[Pointer[int]], offset: int) -> Pointer[int]:
    """Null if the host is out of memory."""
    chunk = chunks[offset >> CHUNK_BITS]
    if not chunk:
        chunk = _new_chunk(launch)
        chunks[offset >> CHUNK_BITS] = chunk
        if not chunk:
            return chunk
    return chunk + ((offset & ((1 << CHUNK_BITS) - 1)) >> 2) * RECORDS


@native
def forget_region(launch: Launch, region: Region) -> None:
    """Empties the cells of memory whose life is over."""
    if region.shadow_owner == launch.number:
        for index in range(_chunk_count(region)):
            chunk = region.shadow[index]
            if chunk:
                chunk[0] = reinterpret(int, launch.spare_chunks)
                launch.spare_chunks = chunk
                region.shadow[index] = reinterpret(Words, 0)
