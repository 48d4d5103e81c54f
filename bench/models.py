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
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

BENCH = Path(__file__).resolve().parent
ALONE, DEFAULT, CALIBRATED, OPENVINO = "ONNX Runtime", "default", "calibrated", "OpenVINO"
# ONNX Runtime gets whichever of these is fastest for the model.
SETTINGS = [[], ["--entry", "session.dynamic_block_base", "4"]]
TO_NPY = """
import sys, numpy, onnx
for k, path in enumerate(sys.argv[2:]):
    numpy.save(f"{sys.argv[1]}/{k}.npy", onnx.numpy_helper.to_array(onnx.load_tensor(path)))
"""

Command = Sequence[object]


@dataclass
class Figures:
    median_ms: float
    seconds: float
    megabytes: float


@dataclass
class Row:
    name: str
    calibration_seconds: float
    rounds: dict[str, list[Figures]]
    start_up_seconds: dict[str, float]

    def latency(self, contender: str) -> float:
        return statistics.median(each.median_ms for each in self.rounds[contender])

    def megabytes(self, contender: str) -> float:
        return statistics.median(each.megabytes for each in self.rounds[contender])

    def speed_up(self, contender: str) -> float:
        pairs = zip(self.rounds[ALONE], self.rounds[contender], strict=True)
        return statistics.median(alone.median_ms / other.median_ms for alone, other in pairs)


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
    return Figures(report["median_ms"], report["seconds"], report["megabytes"])


def compare(case: Path, options: argparse.Namespace, scratch: Path) -> Row:
    model, data = case / "model.onnx", case / "test_data_set_0"
    inputs = [data / f"input_{k}.pb" for k in range(len(list(data.glob("input_*.pb"))))]
    subprocess.run([sys.executable, "-c", TO_NPY, scratch, *inputs], check=True)
    peer = [model, "--inputs", scratch, "--threads", options.threads]
    alone = [options.build / "bench/models", *peer]
    ours = [options.build / "examples/cli/stepgraph", "run", model, "--inputs", data, "--json"]
    ours += ["--devices", "onednn,onnxruntime", "--no-fallback", "--threads", options.threads]

    repeat = math.ceil(1e3 * options.seconds / measure(*alone, "--repeat", 3).median_ms)
    repeat = max(repeat, 5)
    best = min(SETTINGS, key=lambda each: measure(*alone, *each, "--repeat", repeat).median_ms)
    commands: dict[str, Command] = {
        ALONE: [*alone, *best],
        DEFAULT: ours,
        CALIBRATED: [*ours, "--calibrate", "--cache", scratch / "cache"],
        OPENVINO: [sys.executable, BENCH / "models_openvino.py", *peer],
    }
    row = Row(case.name, measure(*commands[CALIBRATED]).seconds, {}, {})
    for contender, command in commands.items():
        try:
            row.start_up_seconds[contender] = min(measure(*command).seconds for _ in range(2))
            row.rounds[contender] = []
        except subprocess.CalledProcessError:
            if contender != OPENVINO:
                raise
            print(f"OpenVINO does not run {case.name}", file=sys.stderr)
    for turn in range(options.rounds):
        for contender in list(row.rounds)[:: -1 if turn % 2 else 1]:
            row.rounds[contender].append(measure(*commands[contender], "--repeat", repeat))
    return row


def print_table(title: str, rows: Sequence[Row], cell: Callable[[Row, str], float]) -> None:
    """The last line has the geometric mean of each column over ONNX Runtime's."""
    contenders = [ALONE, DEFAULT, CALIBRATED, OPENVINO]
    print(f"\n| {title} | {' | '.join(contenders)} |\n|---|{'--:|' * len(contenders)}")
    for row in rows:
        values = [cell(row, each) if each in row.rounds else math.nan for each in contenders]
        cells = ["fails" if math.isnan(v) else f"{v:.{2 if v < 100 else 0}f}" for v in values]
        print(f"| {row.name} | {' | '.join(cells)} |")
    means = []
    for each in contenders:
        ratios = [cell(row, each) / cell(row, ALONE) for row in rows if each in row.rounds]
        means.append(f"{statistics.geometric_mean(ratios):.2f}" if ratios else "fails")
    print(f"| **ratio, geometric mean** | {' | '.join(means)} |")


def report(rows: Sequence[Row]) -> None:
    print_table("speed-up", rows, Row.speed_up)
    print_table("latency, ms", rows, Row.latency)
    print_table("start-up, ms", rows, lambda row, each: 1e3 * row.start_up_seconds[each])
    print_table("peak memory, MiB", rows, Row.megabytes)
    slowest = max(rows, key=lambda row: row.calibration_seconds)
    print(f"\nThe longest calibration took {slowest.calibration_seconds:.1f} s ({slowest.name}).")


def load_row(path: Path) -> Row:
    fields = json.loads(path.read_text())
    rounds = {key: [Figures(**each) for each in value] for key, value in fields["rounds"].items()}
    return Row(**fields | {"rounds": rounds})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases", nargs="*", type=Path, help="case folders; by default, it makes some"
    )
    parser.add_argument("--download", action="store_true", help="also make two pretrained cases")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.5, help="of timed runs in each round")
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
