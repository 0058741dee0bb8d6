"""memstat measure: the command line of the call."""

import argparse
import json
import signal
import sys
from typing import Any, NoReturn

from memstat._measuring.measure import measure
from memstat._measuring.measurement import Measurement, printable
from memstat.errors import Error, GateError

DESCRIPTION = """\
Run the real runtime in a fresh process, and print its peak beside the estimate and the limit.

It takes a report's sizes, settings and traffic, and several files are one process. It serves
onnxruntime, openvino, litert and tflm, each of which needs its Python package. Inputs are
made up unless you give them.

Exit status: 0 fine; 1 the copy differs, or the runtime failed, crashed or ran out of memory;
2 bad input, a missing runtime, or it cannot tell."""
EXAMPLES = """\
examples:
  memstat measure model.onnx --target onnxruntime --dim batch=8
  memstat measure model.onnx --copy small.onnx --input image=photo.npy
  memstat measure model.tflite --copy planned.tflite"""
STATUSES = {"no": 1, "failed": 1, "crashed": 1, "out_of_memory": 1, "interrupted": 130}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Error(message, "usage", "see memstat measure --help")


def pair(text: str) -> tuple[str, str]:
    name, equals, value = text.rpartition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"write {text!r} as NAME=VALUE")
    return name, value


def own_input(text: str) -> tuple[str, str | float]:
    name, value = pair(text)
    try:
        return name, int(value) if value.isdecimal() else float(value)
    except ValueError:
        return name, value


def parser() -> Parser:
    formatter = argparse.RawDescriptionHelpFormatter
    p = Parser(
        "memstat measure", "%(prog)s FILE... [flags]", DESCRIPTION, EXAMPLES, formatter_class=formatter, allow_abbrev=False
    )
    add = p.add_argument
    add("model", nargs="+", metavar="FILE", help=argparse.SUPPRESS)
    add("--copy", metavar="FILE", help="measure a shrunk or planned copy too, and compare their outputs")
    add("--tolerance", type=float, metavar="SHARE", help="of an output's largest (default 1e-4, and 0 for integers)")
    add("--last-logits", action="store_true", help="the copy was made with this flag")
    add("--input", type=own_input, action="append", metavar="NAME=FILE.npy", help="an input's array, or a number to fill it with")
    add("--inputs", action="append", metavar="FILE.npz", help="the inputs of one request; repeat it for more")
    add("--requests", type=int, metavar="N", help="serve N (default 30 where sizes vary, and otherwise 3 to 16)")
    add("--seed", type=int, default=0, metavar="N", help="draw the sizes with the seed N")
    add("--setup", action="append", default=[], metavar="PYTHON", help="run it first, with options, run_options, core or config")
    add("--quiet", action="store_false", dest="progress", help="show no progress")
    add("--format", choices=["table", "json"], default="table", help="how to print the result")

    add = p.add_argument_group("as in memstat --help").add_argument
    add("--dim", type=pair, action="append", dest="dims", metavar="NAME=N")
    add("--shape", type=pair, action="append", dest="shapes", metavar="TENSOR=1x3x8x8")
    add("--set", type=pair, action="append", dest="settings", metavar="NAME=VALUE")
    add("--traffic", metavar="FILE")
    add("--target", metavar="NAME")
    add("--entry", metavar="NAME")
    add("--streams", metavar="N")
    add("--base", metavar="SIZE")
    add("--precision", metavar="NAME")
    add("--static", action="store_true")
    return p


def keywords(arguments: list[str]) -> dict[str, Any]:
    given = vars(parser().parse_intermixed_args(arguments))
    del given["format"]
    for name in "dims", "shapes", "settings":
        given[name] = dict(given[name] or ())
    if single := given.pop("input"):
        if given["inputs"]:
            raise Error("give --input or --inputs, and not both", "usage")
        given["inputs"] = dict(single)
    return given


def main(arguments: list[str]) -> int:
    words = " ".join(["", *arguments, ""])  # parsing may stop before the format
    as_json = " --format json " in words or " --format=json " in words

    def show(result: Measurement) -> None:
        text = json.dumps(result.json, indent=2) if as_json else str(result)
        encoding = sys.stdout.encoding or "utf-8"
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the runtime and the temporary files go too
    try:
        show(measure(**keywords(arguments)))
        return 0
    except KeyboardInterrupt:
        error = Error("interrupted", "interrupted")
    except OSError as caught:
        error = Error(str(caught), "file")
    except Error as caught:
        error = caught

    for text in filter(None, [error.message, error.hint]):
        print("memstat:", "\n".join(map(printable, text.split("\n"))), file=sys.stderr)
    if isinstance(error, GateError) and isinstance(error.result, Measurement):
        show(error.result)
    elif as_json:
        detail = {"kind": error.kind, "message": error.message, "hint": error.hint, "flags": error.flags}
        print(json.dumps({"schema": 1, "error": detail}))
    return STATUSES.get(error.kind, 2)
