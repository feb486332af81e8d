"""The `shapeseg` command. Anything heavy is imported by the command that needs it."""

import argparse
import atexit
import gc
import glob
import json
import math
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path

from shapeseg import __version__
from shapeseg.errors import ShapeSegError
from shapeseg.io.folder import MEASUREMENTS, staged
from shapeseg.jobs.case import Job, one_line, printable

_HEADLINES = {
    "max_diameter_mm": "Maximum diameter: {} mm",
    "thoracic_max_diameter_mm": "Thoracic maximum diameter: {} mm",
    "neck_diameter_mm": "Neck diameter: {} mm",
    "neck_length_mm": "Neck length: {} mm",
    "cardiothoracic_ratio": "Cardiothoracic ratio: {:.2f}",
}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parse(sys.argv[1:] if argv is None else argv)
    print_any_name()
    # Collecting garbage while torch loads, and again at exit, would take a tenth of the run.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        with _owning_the_process():
            arguments.run(arguments)
    except (Exception, KeyboardInterrupt) as error:
        _show_step(0, "")
        print(f"shapeseg: {one_line(error) if isinstance(error, Exception) else 'Cancelled.'}", file=sys.stderr)
        return 1
    return 0


def print_any_name() -> None:
    """Output that goes to a file or a pipe has, on Windows, a code page that lacks most letters."""
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _parser()
    # argparse would take the point in "--renal -8,40,-210" for an option.
    words = iter(argv)
    arguments = parser.parse_args([f"{word}={next(words, '')}" if word == "--renal" else word for word in words])
    if "inputs" in arguments:
        arguments.inputs = [match for path in arguments.inputs for match in _matches(path)]
    if arguments.command == "aorta" and len(arguments.inputs) > 1 and (arguments.mask or arguments.renal):
        parser.error("--mask and --renal belong to one scan, but several were given")
    return arguments


def _matches(path: Path) -> list[Path]:
    """Windows' shells leave "scans/*.nii" for the program to expand."""
    found = [] if os.path.lexists(path) else glob.glob(str(path).replace("[", "[[]"))  # noqa: PTH207
    return sorted(map(Path, found)) or [path]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="shapeseg",
        description="The aorta from a CT, and 166 landmarks from a chest radiograph. For research use only.",
        epilog="Exit status: 0 done, 1 input refused or run failed, 2 wrong usage.",
    )
    parser.add_argument("--version", action="version", version=f"shapeseg {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    demo = commands.add_parser("demo", help="run both jobs on phantoms made by code")
    demo.add_argument("-o", "--output", type=Path, default="shapeseg-demo", metavar="DIR", help="default: %(default)s")
    demo.set_defaults(run=_demo)

    aorta = commands.add_parser("aorta", help="segment and measure the aorta in a CT")
    aorta.add_argument("inputs", nargs="+", type=Path, metavar="SCAN", help="NIfTI, NRRD, MetaImage or a DICOM folder")
    aorta.add_argument("--mask", type=Path, metavar="FILE", help="measure this mask in place of segmenting")
    aorta.add_argument("--renal", type=_point, metavar="R,A,S", help="the lowest renal ostium, in RAS millimetres")
    aorta.add_argument("--series", metavar="ID", help="which CT volume, where a DICOM folder holds several")

    chest = commands.add_parser("chest", help="outline lungs, heart and clavicles in a frontal radiograph")
    chest.add_argument("inputs", nargs="+", type=Path, metavar="IMAGE", help="PNG, JPEG, TIFF or DICOM")
    chest.set_defaults(mask=None, renal=None, series=None)

    for command in (aorta, chest):
        output_help = "where the results go; several inputs get a folder each, and summary.csv"
        command.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help=output_help)
        command.add_argument("--scheduler", metavar="ADDRESS", help="run the inputs as a cohort on this Dask cluster")
        command.set_defaults(run=_analyse)

    compare = commands.add_parser("compare", help="measure an aneurysm's growth between two scans")
    for name in ("earlier", "later"):
        compare.add_argument(name, type=Path, metavar=name.upper(), help="a scan, or its folder of results")
    compare.add_argument("-o", "--output", type=Path, metavar="DIR", help="also write growth.json here")
    compare.add_argument("--days", type=_days, metavar="N", help="the time between the scans; default: from DICOM")
    compare.add_argument("--same-patient", action="store_true", help="compare although the patient IDs differ")
    compare.set_defaults(run=_compare)

    for command in (aorta, chest, compare):
        command.add_argument("--model", type=Path, metavar="FILE", help="a model of your own, from train.py")
        command.add_argument("--device", metavar="D", help="cpu, cuda or cuda:N; default: CUDA where there is one")
    return parser


def _point(text: str) -> tuple[float, ...]:
    try:
        point = tuple(map(float, text.strip("()[] ").replace("−", "-").split(",")))
    except ValueError:
        point = ()
    if len(point) != 3 or not all(map(math.isfinite, point)):
        raise argparse.ArgumentTypeError(f"'{text}' is not three numbers such as -8.5,41,-214")
    return point


def _days(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number of days")
    return int(text)


def _analyse(arguments: argparse.Namespace) -> None:
    job = Job(arguments.command, arguments.model, arguments.device, arguments.series, arguments.mask, arguments.renal)
    if len(arguments.inputs) == 1 and not arguments.scheduler:
        job.run(arguments.inputs[0], arguments.output, _show_step)
        _show_step(1, "")
        _show_results(arguments.output)
        return

    from shapeseg.io.summary import SUMMARY
    from shapeseg.jobs.cohort import run_cohort

    failed = run_cohort(job, arguments.inputs, arguments.output, scheduler=arguments.scheduler, tell=_tell)
    summary = arguments.output / SUMMARY
    if failed:
        raise ShapeSegError(f"{len(failed)} of {len(arguments.inputs)} inputs failed; '{summary}' gives the reasons.")
    _tell(f"Summary: {summary}")


def _demo(arguments: argparse.Namespace) -> None:
    from shapeseg.jobs.demo import run_demo

    true_mm = run_demo(arguments.output)
    _tell(f"An aneurysm phantom, made {true_mm:.1f} mm wide:")
    _show_results(arguments.output / "aorta")
    _tell("")
    _tell("A chest phantom:")
    _show_results(arguments.output / "chest")


def _compare(arguments: argparse.Namespace) -> None:
    from shapeseg.io.aorta_results import flat_record
    from shapeseg.io.results import write_measurements
    from shapeseg.jobs.compare import compare_aortas

    growth = compare_aortas(
        arguments.earlier,
        arguments.later,
        interval_days=arguments.days,
        same_patient=arguments.same_patient,
        model=arguments.model,
        device=arguments.device,
    )
    if arguments.output:
        with staged(arguments.output) as scratch:
            write_measurements(scratch / "growth.json", flat_record(growth.rows, growth.warnings))
    for row in growth.rows:
        _tell(f"{row.label}: {row.text} {row.unit if row.value is not None else ''}".strip() + _aside(row.note))
    for warning in growth.warnings:
        _tell(f"Warning: {warning}")


def _show_results(folder: Path) -> None:
    record = json.loads((folder / MEASUREMENTS).read_bytes())
    for key, line in _HEADLINES.items():
        if record.get(key) is not None:
            _tell(line.format(record[key]) + _aside(record.get(f"{key}_note", "")))
        elif key == "max_diameter_mm" and key in record:
            _tell("Maximum diameter: not measured" + _aside(record["not_measured"][key]))
    for warning in record["warnings"]:
        _tell(f"Warning: {warning}")
    _tell(f"Report: {folder / 'report.html'}")


def _aside(note: str) -> str:
    return f" ({note})" if note else ""


def _tell(line: str) -> None:
    try:
        print(printable(line))
    except BrokenPipeError:
        # Whoever was reading, such as `head`, has left. The work goes on.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _show_step(fraction: float, step: str) -> None:
    """Each step overwrites the last."""
    if sys.stdout.isatty():
        print(f"\r{step:<60}\r", end="", flush=True)


@contextmanager
def _owning_the_process() -> Iterator[None]:
    """SIGTERM cleans up like Ctrl+C, and the remarks that ITK, GDCM and torch print don't bury our one line."""
    handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    stderr, null = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    os.dup2(null, 2)
    try:
        yield
    finally:
        sys.stderr.flush()
        os.dup2(stderr, 2)
        os.close(stderr)
        os.close(null)
        signal.signal(signal.SIGTERM, handler)
