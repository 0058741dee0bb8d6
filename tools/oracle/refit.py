"""Fit a target's constants to what its real runtime was recorded to hold, and print the errors.

Usage: refit.py MEMSTAT TARGET [--corpus DIR] [--keras DIR] [--hold-out TABLE]... [--rows]

It needs Go, to write the target's generated models, and no runtime. It runs the command for each recorded row. A report
says how many bytes of its RAM are proportional to each fitted constant, so the RAM is linear in them:

    RAM = the rest + bytes(a) * a'/a + bytes(b) * b'/b + ...

The script finds the constants a', b', ... that are not negative and have the least squares of the relative errors.
It changes no file. Constants may move a model's peak to another moment, so run it again after copying them in.
Rows that are held out are never fitted to: those of keras-held-out.csv, and of any table that --hold-out names.
A row whose model is in none of the folders is counted and left out.
"""

import argparse
import csv
import gzip
import json
import os
import re
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
Row = dict[str, str]


@dataclass(frozen=True)
class Case:
    """One recorded process."""

    row: Row
    model: Path  # if it is absent, the same name with .gz may be there
    flags: list[str]
    peak: int  # the growth of its resident memory


@dataclass(frozen=True)
class Answer:
    """What memstat says of a case."""

    case: Case
    ram: int
    limit: int
    fitted: dict[str, int]

    def error(self, scales: dict[str, float]) -> float:
        """Return the relative error, once each constant is multiplied by its scale."""
        change = sum(size * (scales.get(name, 1) - 1) for name, size in self.fitted.items())
        return (self.ram + change) / self.case.peak - 1


@dataclass(frozen=True)
class Folders:
    testdata: Path
    generated: Path
    corpus: Path
    keras: Path


def rows(table: Path) -> list[Row]:
    """Return the rows of a table, if it is there, each with the table's name in the column "table"."""
    lines = table.read_text().splitlines() if table.exists() else []
    return [row | {"table": table.name} for row in csv.DictReader(lines)]


def repeated(flag: str, items: str) -> list[str]:
    return [f"{flag}={item}" for item in items.split(";") if item]


def onnxruntime_cases(folders: Folders) -> Iterator[Case]:
    for row in rows(folders.corpus / "runtimes/onnxruntime.csv"):
        if row["model"] != "ssdlite_nms":  # its sizes depend on data
            flags = repeated("--dim", row["dims"]) + [
                f"--set={name}={row[name]}" for name in ("optimization", "weights", "arena")
            ]
            peak = max(int(row["rss_peak_load"]), int(row["rss_peak_run"])) - int(row["rss_idle"])
            yield Case(row, folders.corpus / "onnx" / f"{row['model']}.onnx", flags, peak)
    for row in rows(folders.testdata / "recorded.csv") + rows(folders.testdata / "served.csv"):
        model, *words = row["case"].split()
        # A replay, several models, and a random mix of sizes are not what one report predicts.
        is_mix = row["table"] == "served.csv" and "--traffic" not in words
        if "--then" in words or any(word.endswith(".onnx") for word in words) or is_mix:
            continue
        flags = [f"{flag}={value}" for flag, value in zip(words[::2], words[1::2], strict=True) if flag != "--requests"]
        peak = max(int(row[column]) for column in ("load_bytes", "run_bytes", "peak_bytes") if column in row)
        yield Case(row, folders.generated / model, flags, peak)


def openvino_cases(folders: Folders) -> Iterator[Case]:
    def mode(row: Row) -> list[str]:
        return ["--static"] if row["mode"] == "static" else []

    for row in rows(folders.corpus / "runtimes/openvino.csv"):
        model, peak = folders.corpus / row["model"], int(row["rss_peak"])
        if row["model"].startswith("openvino/"):  # an IR was run at the shapes of its truth file
            inputs = json.loads(gzip.decompress(Path(f"{model}.truth.json.gz").read_bytes()))["runs"][0]["inputs"]
            shapes = [f"--shape={name}={'x'.join(map(str, sizes))}" for name, sizes in inputs.items()]
            yield Case(row, Path(f"{model}.xml"), shapes + mode(row), peak)
        elif model.name != "ssdlite_nms":
            yield Case(row, Path(f"{model}.onnx"), repeated("--dim", row["dims"]) + mode(row), peak)
    for row in rows(folders.testdata / "recorded.csv"):
        yield Case(row, folders.generated / row["model"], repeated("--shape", row["shapes"]) + mode(row), int(row["rss_peak"]))
    for row in rows(folders.testdata / "services.csv"):
        stem = folders.generated / "services" / row["service"]
        flags = [f"--traffic={stem}.csv", *row["flags"].split()]
        yield Case(row, stem.with_suffix(".onnx"), flags, int(row["peak_bytes"]))


def litert_cases(folders: Folders) -> Iterator[Case]:
    homes = {
        "built.csv": [folders.generated],
        "corpus.csv": [folders.corpus / name for name in ("tflite", "faults", "litert")],
        "keras-fit.csv": [folders.keras / "fit"],
        "keras-held-out.csv": [folders.keras / "held-out"],
    }
    for table, places in homes.items():
        for row in rows(folders.testdata / table):
            if row["loads"] == "1":
                paths = [place / row["file"] for place in places]
                flags = [f"--set={name}={row[name]}" for name in ("delegate", "threads")]
                if row["file"] == "encoder_dynamic.tflite":  # it was run at the size that it stores
                    flags.append("--shape=serving_default_ids:0=1x1")
                model = next(filter(Path.exists, paths), paths[-1])
                yield Case(row, model, flags, int(row["rss_peak"]))


TARGETS: dict[str, Callable[[Folders], Iterator[Case]]] = {
    "litert": litert_cases,
    "onnxruntime": onnxruntime_cases,
    "openvino": openvino_cases,
}


def package_of(target: str) -> Path:
    return ROOT / "internal/target" / target


def write_models(target: str, folder: Path) -> None:
    """Have the target's tests write their models. They may then fail, on the very figures that are to be fitted."""
    flags = ["-run", "TestWriteModels|TestOwnModels|TestServices", "-models", str(folder)]
    if target == "openvino":
        (folder / "services").mkdir()
        flags += ["-services", str(folder / "services")]
    subprocess.run(["go", "test", ".", *flags], check=False, cwd=package_of(target), stdout=subprocess.DEVNULL)


def ask(memstat: str, target: str, case: Case, scratch: Path) -> Answer | None:
    """Return the report's figures, or None if the model is missing."""
    model, packed = case.model, Path(f"{case.model}.gz")
    if packed.exists():
        model = scratch / model.name
        for file in [packed, *packed.parent.glob(model.stem + ".bin.gz")]:
            if not (scratch / file.stem).exists():
                (scratch / file.stem).write_bytes(gzip.decompress(file.read_bytes()))
    if not model.exists():
        return None
    command = [memstat, str(model), f"--target={target}", "--traffic=fixed", "--base=0", "--format=json", *case.flags]
    report = json.loads(subprocess.run(command, check=True, cwd=package_of(target), stdout=subprocess.PIPE).stdout)
    return Answer(case, report["ram"]["bytes"], report["ram"]["limit_bytes"], report.get("fitted", {}))


def fit(answers: list[Answer]) -> dict[str, float]:
    """Return by how much to multiply each constant. It descends along one constant at a time, on the normal equations."""
    names = sorted({name for answer in answers for name in answer.fitted})
    shares = {name: [answer.fitted.get(name, 0) / answer.case.peak for answer in answers] for name in names}
    errors = [answer.error({}) for answer in answers]

    def dot(a: list[float], b: list[float]) -> float:
        return sum(x * y for x, y in zip(a, b, strict=True))

    gram = {(a, b): dot(shares[a], shares[b]) for a in names for b in names}
    slopes = {name: dot(shares[name], errors) for name in names}
    inertia = 1e-3  # doubling a constant costs as much as one row that is off by 3%, so one that no row shows stays put
    changes = dict.fromkeys(names, 0.0)
    for _ in range(10_000):
        for name in names:
            slope = slopes[name] + sum(gram[name, other] * changes[other] for other in names) + inertia * changes[name]
            changes[name] = max(changes[name] - slope / (gram[name, name] + inertia), -1)
    return {name: 1 + change for name, change in changes.items()}


def constant(name: str, target: str) -> int | None:
    """Return the value that the Go source gives a constant, if it is a number, perhaps shifted or in MiB."""
    for package in (target, "xnnpack"):
        for source in sorted(package_of(package).rglob("*.go")):
            if found := re.search(rf"\b{name} += ([\d_]+)(?: << (\d+))?( \* mib)? *(?://|$)", source.read_text(), re.MULTILINE):
                return int(found[1]) << int(found[2] or 0) << (20 if found[3] else 0)
    return None


def print_constants(target: str, answers: list[Answer], scales: dict[str, float]) -> None:
    print(f"{'constant':24}{'present':>14}{'fit':>14}{'change':>9}{'rows':>6}")
    for name, scale in scales.items():
        value = constant(name, target)
        present, best = ("?", "?") if value is None else (f"{value:,}", f"{round(value * scale):,}")
        print(f"{name:24}{present:>14}{best:>14}{scale - 1:>+9.1%}{sum(name in answer.fitted for answer in answers):>6}")


def print_errors(title: str, answers: list[Answer], scales: dict[str, float]) -> None:
    print(f"\n{title}: {len(answers)} rows")
    for label, using in (("present", {}), ("fit", scales)):
        errors = [answer.error(using) for answer in answers]
        print(f"  {label:8} RAM {min(errors):+.1%} to {max(errors):+.1%}, median {statistics.median(map(abs, errors)):.1%}")
    limits = [answer.limit / answer.case.peak for answer in answers]
    print(f"  present  limit {min(limits):.2f} to {max(limits):.2f} times the peak, median {statistics.median(limits):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("memstat", type=os.path.abspath, help="the command, built from this source")
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument(
        "--corpus", type=os.path.abspath, default=os.environ.get("MEMSTAT_CORPUS"), help="the default is MEMSTAT_CORPUS"
    )
    parser.add_argument("--keras", type=os.path.abspath, help="the folder that litert_export.py wrote")
    parser.add_argument("--hold-out", action="append", default=["keras-held-out.csv"], metavar="TABLE", help="a file's name")
    parser.add_argument("--rows", action="store_true", help="print each row's errors too")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        write_models(arguments.target, scratch)
        folders = Folders(
            package_of(arguments.target) / "testdata",
            scratch,
            Path(arguments.corpus or scratch),
            Path(arguments.keras or scratch),
        )
        asked = [ask(arguments.memstat, arguments.target, case, scratch) for case in TARGETS[arguments.target](folders)]

    answers = [answer for answer in asked if answer]
    fitted = [answer for answer in answers if answer.case.row["table"] not in arguments.hold_out]
    if not fitted:
        parser.error("no recorded model was found, and go test wrote none")
    scales = fit(fitted)
    print_constants(arguments.target, fitted, scales)
    print_errors("Fitted to", fitted, scales)
    if held_out := [answer for answer in answers if answer.case.row["table"] in arguments.hold_out]:
        print_errors("Held out", held_out, scales)
    if len(answers) < len(asked):
        print(f"\n{len(asked) - len(answers)} rows are left out, as their models were not found.")
    if arguments.rows:
        print(f"\n{'peak':>14}{'present':>9}{'fit':>9}{'limit':>7}")
        for answer in answers:
            case, errors = answer.case, f"{answer.error({}):>+9.1%}{answer.error(scales):>+9.1%}"
            print(f"{case.peak:>14,}{errors}{answer.limit / case.peak:>7.2f}  {case.model.name}", *case.flags)


if __name__ == "__main__":
    main()
