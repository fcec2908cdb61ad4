"""Runs an unchanged program, and gives each of its ONNX Runtime sessions specconv's provider."""

import argparse
import atexit
import runpy
import sys
from pathlib import Path

import onnxruntime_ep_specconv as provider

OPTIONS = {"precision": "float32, bfloat16 or int16", "algorithm": "for every convolution"}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m onnxruntime_ep_specconv", description=__doc__, allow_abbrev=False
    )
    for name, meaning in OPTIONS.items():
        parser.add_argument(f"--{name}", help=meaning)
    parser.add_argument("--report", action="store_true", help="at exit, say what specconv took")
    parser.add_argument("-m", dest="is_module", action="store_true", help="PROGRAM is a module")
    parser.add_argument("words", nargs=argparse.PARSER, metavar="PROGRAM", help="with arguments")
    arguments = parser.parse_args()
    if not arguments.is_module and not Path(arguments.words[0]).exists():
        parser.error(f"cannot open {arguments.words[0]}: no such file")
    try:
        provider.enable(**{name: value for name in OPTIONS if (value := vars(arguments)[name])})
    except (ImportError, ValueError) as error:
        parser.exit(1, f"{error}\n")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    if arguments.report:
        atexit.register(lambda: print(provider.report(), file=sys.stderr))
    program = arguments.words[0]
    sys.argv = arguments.words
    if arguments.is_module:
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        sys.path[0] = str(Path(program).resolve().parent)
        runpy.run_path(program, run_name="__main__")


if __name__ == "__main__":
    main()
