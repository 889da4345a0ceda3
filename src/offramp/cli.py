"""The `offramp` command. Each subcommand is a function that takes the parsed arguments and gives the exit status."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from offramp.compiler.bitcode import library_bitcode


def _library(arguments: argparse.Namespace) -> int:
    arguments.output.write_bytes(library_bitcode())
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="offramp", description="OpenMP and OpenACC offloading for Python.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    summary = "write the device library as one LLVM bitcode file for every NVIDIA architecture"
    library = commands.add_parser("library", help=summary, description=summary)
    library.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help="the file to write")
    library.set_defaults(run=_library)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        return int(arguments.run(arguments))
    except OSError as error:
        print(f"offramp: {error}", file=sys.stderr)
        return 1
