"""A stand-in for NVIDIA's driver, with virtual GPUs behind it.

The program loads a generated `libcuda.so.1` that knows nothing of CUDA: it sends each call down a socket, and obeys
what comes back. The driver itself runs in the process of `offramp check`. So the program may be in any language, and
neither its crashes nor its own copies of Python or LLVM can disturb the checks.

    client, library, elf    the program's side: its code, its exports, and the linker that makes it a shared library
    server, remote          our side of the socket
    entries, api/           the table of entry points, and what each does
    objects                 what handles stand for: contexts, streams and their kin
"""
