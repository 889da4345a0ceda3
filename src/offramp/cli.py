"""The `offramp` command. Each subcommand is a function that takes the parsed arguments and gives the exit status."""

import argparse
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from offramp.compiler.bitcode import library_bitcode
from offramp.core.targets import EVERY_GPU


def _library(arguments: argparse.Namespace) -> int:
    arguments.output.write_bytes(library_bitcode())
    return 0


def _check(arguments: argparse.Namespace) -> int:
    if sys.platform != "linux":
        raise OSError("check needs Linux")
    from offramp.vgpu.check import Machine, check  # it needs cuda-bindings, which only Linux and Windows have

    command = [arguments.program, *arguments.arguments]
    machine = Machine(arguments.arch, arguments.devices, arguments.memory << 20, arguments.seed)
    return check(command, machine, arguments.json)


def _architecture(text: str) -> int:
    if not (match := re.fullmatch(r"sm_(\d{2,3})", text)) or int(match[1]) < EVERY_GPU.sm:
        raise argparse.ArgumentTypeError(f"expected sm_{EVERY_GPU.sm} or later, such as sm_90, not {text!r}")
    return int(match[1])


def _mebibytes(text: str) -> int:
    if not re.fullmatch(r"[1-9]\d{0,8}", text):
        raise argparse.ArgumentTypeError(f"expected a positive number of MiB, not {text!r}")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="offramp", description="OpenMP and OpenACC offloading for Python.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    summary = "write the device library as one LLVM bitcode file for every NVIDIA architecture"
    library = commands.add_parser("library", help=summary, description=summary)
    library.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help="the file to write")
    library.set_defaults(run=_library)

    summary = "run a command with the virtual GPU as its GPU, and report what its kernels do wrong"
    check = commands.add_parser("check", help=summary, description=summary)
    check.add_argument("--arch", type=_architecture, default="sm_90", help="the GPU's architecture (sm_90)")
    check.add_argument("--seed", type=int, default=0, metavar="N", help="shuffle the order of blocks and warps")
    check.add_argument("--devices", type=int, default=1, choices=range(1, 9), metavar="N", help="how many GPUs (1)")
    check.add_argument("--memory", type=_mebibytes, default=8192, metavar="MIB", help="each GPU's memory (8192)")
    check.add_argument("--json", type=Path, metavar="FILE", help="write the findings to a file too")
    check.add_argument("program", metavar="COMMAND")
    check.add_argument("arguments", nargs=argparse.REMAINDER, metavar="ARGUMENT")
    check.set_defaults(run=_check)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        return int(arguments.run(arguments))
    except OSError as error:
        print(f"offramp: {error}", file=sys.stderr)
        return 1
