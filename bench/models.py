#!/usr/bin/env python
"""Times real models on stepgraph, ONNX Runtime alone and OpenVINO. See docs/models.md.

Each measurement is a process of its own, and the contenders take turns. This script imports
nothing large, because a child's peak memory starts from its parent's.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path

BENCH = Path(__file__).resolve().parent
ALONE, DEFAULT, CALIBRATED, OPENVINO = "ONNX Runtime", "default", "calibrated", "OpenVINO"
# ONNX Runtime gets whichever of these is fastest for the model.
SETTINGS = [[], ["--entry", "session.dynamic_block_base", "4"]]
# A case with this many data sets is timed on all of them, each seen once.
MANY_SHAPES = 20
BUSY_CASES = ["bert", "efficientnet_b0", "mobilenet_v2", "resnet18"]
STREAM_CASES = ["bert", "efficientnet_b0", "resnet50", "vit"]
TO_NPY = """
import sys, numpy, onnx
for k, path in enumerate(sys.argv[2:]):
    numpy.save(f"{sys.argv[1]}/{k}.npy", onnx.numpy_helper.to_array(onnx.load_tensor(path)))
"""

Command = Sequence[object]


@dataclass
class Figures:
    median_ms: float
    max_ms: float
    seconds: float
    megabytes: float
    inputs_per_s: float = math.nan


# By contender.
Rounds = dict[str, list[Figures]]


@dataclass
class Row:
    name: str
    calibration_seconds: float = 0
    start_up: Rounds = field(default_factory=dict)
    idle: Rounds = field(default_factory=dict)
    busy: Rounds = field(default_factory=dict)
    new_shapes: Rounds = field(default_factory=dict)
    stream: Rounds = field(default_factory=dict)


def median(rounds: Rounds, contender: str, figure: str) -> float:
    return float(statistics.median(getattr(each, figure) for each in rounds[contender]))


def ratio(rounds: Rounds, contender: str, figure: str) -> float:
    """Over ONNX Runtime's figure in the same round."""
    pairs = zip(rounds[contender], rounds[ALONE], strict=True)
    return float(statistics.median(getattr(a, figure) / getattr(b, figure) for a, b in pairs))


def measure(*command: object) -> Figures:
    """A process's own report overrides the wall time and the peak memory that are seen here."""
    words = [str(word) for word in command]
    start = time.perf_counter()
    with subprocess.Popen(words, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), words)
    report = {"seconds": time.perf_counter() - start, "megabytes": usage.ru_maxrss / 1024}
    report |= json.loads(output)
    return Figures(*(report.get(each.name, math.nan) for each in fields(Figures)))


def take_turns(commands: dict[str, Command], rounds: int, *arguments: object) -> Rounds:
    results: Rounds = {contender: [] for contender in commands}
    for turn in range(rounds):
        for contender in list(commands)[:: -1 if turn % 2 else 1]:
            results[contender].append(measure(*commands[contender], *arguments))
    return results


@contextmanager
def one_busy_core(threads: int) -> Iterator[None]:
    """Confines the contenders to as many cores as they have threads, beside a busy process."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:threads])
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            yield
        finally:
            busy.kill()
            os.sched_setaffinity(0, cores)


def compare_streams(model: Path, data: Path, options: argparse.Namespace, scratch: Path) -> Rounds:
    """A pipeline with a stage for each core, beside a whole copy of the model on each."""
    copies = [options.build / "bench/models", model, "--inputs", scratch, "--threads", 1]
    copies += ["--copies", options.threads, "--repeat", math.ceil(60 / options.threads)]
    ours = [options.build / "examples/cli/stepgraph", "run", model, "--inputs", data, "--json"]
    ours += ["--devices", ",".join(["onnxruntime"] * options.threads), "--threads", 1]
    ours += ["--objective", "throughput", "--calibrate", "--cache", scratch / "stream-cache"]
    ours += ["--no-fallback", "--stream", 60]
    measure(*ours)
    return take_turns({ALONE: copies, CALIBRATED: ours}, options.rounds)


def compare(case: Path, options: argparse.Namespace, scratch: Path) -> Row:
    program, threads = options.build / "examples/cli/stepgraph", ["--threads", options.threads]
    split = ["--devices", "onednn,onnxruntime", "--no-fallback"]
    row = Row(case.name)
    if len(list(case.glob("test_data_set_*"))) >= MANY_SHAPES:
        check = [program, "check", case, "--peak-tol", "1e-4", "--json", *threads]
        checks: dict[str, Command] = {
            ALONE: [*check, "--devices", "onnxruntime"],
            DEFAULT: [*check, *split],
        }
        row.new_shapes = take_turns(checks, options.rounds)
        return row

    model, data = case / "model.onnx", case / "test_data_set_0"
    inputs = [data / f"input_{k}.pb" for k in range(len(list(data.glob("input_*.pb"))))]
    subprocess.run([sys.executable, "-c", TO_NPY, scratch, *inputs], check=True)
    peer = [model, "--inputs", scratch, *threads]
    alone = [options.build / "bench/models", *peer]
    ours = [program, "run", model, "--inputs", data, "--json", *split, *threads]

    repeat = math.ceil(1e3 * options.seconds / measure(*alone, "--repeat", 3).median_ms)
    repeat = max(repeat, 5)
    best = min(SETTINGS, key=lambda each: measure(*alone, *each, "--repeat", repeat).median_ms)
    commands: dict[str, Command] = {ALONE: [*alone, *best], DEFAULT: ours}
    if case.name in options.busy:
        with one_busy_core(options.threads):
            row.busy = take_turns(commands, options.rounds, "--repeat", 100)
    if not options.quick:
        commands[CALIBRATED] = [*ours, "--calibrate", "--cache", scratch / "cache"]
        row.calibration_seconds = measure(*commands[CALIBRATED]).seconds
        try:
            openvino = [sys.executable, BENCH / "models_openvino.py", *peer]
            measure(*openvino)
            commands[OPENVINO] = openvino
        except subprocess.CalledProcessError:
            print(f"OpenVINO does not run {case.name}", file=sys.stderr)
    if case.name in options.stream:
        row.stream = compare_streams(model, data, options, scratch)
    row.start_up = take_turns(commands, min(options.rounds, 3))
    row.idle = take_turns(commands, options.rounds, "--repeat", repeat)
    return row


def number(value: float) -> str:
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f}"


def print_table(
    title: str, rows: dict[str, Rounds], figures: Sequence[str], show: Callable[[float], float]
) -> None:
    """ONNX Runtime's figures, and `show()` of each other contender's ratios to them."""
    rows = {name: rounds for name, rounds in rows.items() if rounds}
    others = [c for c in [DEFAULT, CALIBRATED, OPENVINO] if any(c in r for r in rows.values())]
    if not rows:
        return
    print(f"\n{title}\n\n| model | {' | '.join([ALONE, *others])} |")
    print(f"|---|{'--:|' * (1 + len(others))}")

    def cell(selected: Sequence[Rounds], contender: str) -> str:
        ran = [rounds for rounds in selected if contender in rounds]
        if not ran:
            return "fails"
        means = (statistics.geometric_mean(ratio(r, contender, f) for r in ran) for f in figures)
        return " / ".join(f"{show(mean):.2f}" for mean in means)

    for name, rounds in rows.items():
        alone = " / ".join(number(median(rounds, ALONE, figure)) for figure in figures)
        print(f"| {name} | {alone} | {' | '.join(cell([rounds], each) for each in others)} |")
    if len(rows) > 1:
        means = (cell(list(rows.values()), each) for each in others)
        print(f"| **geometric mean** | | {' | '.join(means)} |")


def report(rows: Sequence[Row]) -> None:
    lines = Path("/proc/cpuinfo").read_text().split("\n\n")[0].splitlines()
    facts = {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in lines)}
    sets = [each for each in ["avx2", "avx512f"] if each in facts.get("flags", "").split()]
    names = (f"{key} {facts[key]}" for key in ["cpu family", "model"] if key in facts)
    print(", ".join([facts.get("model name", os.uname().machine), *names, *sets]))

    times = ["median_ms", "max_ms"]
    idle, busy = {row.name: row.idle for row in rows}, {row.name: row.busy for row in rows}
    print_table("Median / slowest run, ms, and times as fast", idle, times, lambda x: 1 / x)
    print_table("With a busy core: median / slowest run, ms, and over those", busy, times, float)
    costs = ["seconds", "megabytes"]
    start_up = {row.name: row.start_up for row in rows}
    print_table("Start-up, s / peak memory, MiB, and over those", start_up, costs, float)
    new_shapes = {row.name: row.new_shapes for row in rows}
    print_table("New shapes: s / peak memory, MiB, and over those", new_shapes, costs, float)
    streams = {row.name: row.stream for row in rows}
    rates = ["inputs_per_s", "megabytes"]
    print_table(
        "Streams: inputs a second / peak memory, MiB, and over those", streams, rates, float
    )
    slowest = max(rows, key=lambda row: row.calibration_seconds)
    if seconds := slowest.calibration_seconds:
        print(f"\nThe longest calibration took {seconds:.1f} s ({slowest.name}).")


def load_row(path: Path) -> Row:
    kept = json.loads(path.read_text())
    for name, rounds in kept.items():
        if isinstance(rounds, dict):
            kept[name] = {key: [Figures(**each) for each in rounds[key]] for key in rounds}
    return Row(**kept)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases", nargs="*", type=Path, help="case folders; by default, it makes some"
    )
    parser.add_argument("--download", action="store_true", help="also make two pretrained cases")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.5, help="of timed runs in each round")
    parser.add_argument("--busy", nargs="*", default=BUSY_CASES, help="cases to time under load")
    parser.add_argument("--stream", nargs="*", default=STREAM_CASES, help="cases to stream")
    parser.add_argument("--quick", action="store_true", help="leave out calibration and OpenVINO")
    parser.add_argument("--build", type=Path, default=BENCH.parent / "build")
    parser.add_argument("--keep", type=Path, help="a folder that keeps results, to resume from")
    options = parser.parse_args()
    if not options.cases:
        folder = options.build / "models"
        download = ["--download"] if options.download else []
        subprocess.run([sys.executable, BENCH / "make_models.py", folder, *download], check=True)
        options.cases = sorted(path.parent for path in folder.glob("*/model.onnx"))

    rows = []
    for case in options.cases:
        with tempfile.TemporaryDirectory() as scratch:
            kept = (options.keep or Path(scratch)) / f"{case.name}.json"
            if not kept.exists():
                print(f"timing {case.name}", file=sys.stderr)
                row = compare(case, options, Path(scratch))
                kept.parent.mkdir(parents=True, exist_ok=True)
                kept.write_text(json.dumps(asdict(row)))
            rows.append(load_row(kept))
    report(rows)


if __name__ == "__main__":
    main()
