#!/usr/bin/env python
"""Times start-up from a warm cache beside ONNX Runtime creating its session. See docs/tuning.md."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

BENCH = Path(__file__).resolve().parent


def report_of(*command: object) -> dict[str, Any]:
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{' '.join(words)} failed:\n{done.stderr}")
    return dict(json.loads(done.stdout))


def compare(case: Path, options: argparse.Namespace, cache: Path) -> float:
    """Prints the case's row, and returns its ratio."""
    model, threads = case / "model.onnx", ["--threads", options.threads]
    alone = [options.build / "bench/startup", model, *threads]
    ours = [options.build / "examples/cli/stepgraph", "run", model, *threads, "--json"]
    ours += ["--inputs", case / "test_data_set_0", "--devices", options.devices, "--cache", cache]
    ours += [] if options.estimates else ["--calibrate"]

    cold = report_of(*ours)
    rounds = [(report_of(*alone), report_of(*ours)) for _ in range(options.rounds)]
    if not all(warm["cache_hit"] for _, warm in rounds):
        sys.exit(f"{case.name} missed its cache")
    session = statistics.median(peer["session_ms"] for peer, _ in rounds)
    load = statistics.median(warm["load_ms"] for _, warm in rounds)
    prepare = statistics.median(warm["compile_ms"] for _, warm in rounds)
    ratio = float((load + prepare) / session)

    devices = [step["device"] for step in cold["steps"] if step["kind"] == "execute"]
    plan = ", ".join(f"{devices.count(name)} {name}" for name in sorted(set(devices)))
    cells = [f"{cold['compile_ms'] / 1e3:.1f}", f"{session:.0f}", f"{load:.0f}", f"{prepare:.0f}"]
    print(f"| {case.name} | {plan} | {' | '.join(cells)} | {ratio:.2f} |", flush=True)
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", type=Path, help="case folders; by default, some made")
    parser.add_argument("--devices", default="onednn,onnxruntime")
    parser.add_argument("--estimates", action="store_true", help="do not calibrate")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--build", type=Path, default=BENCH.parent / "build")
    parser.add_argument("--cache", type=Path, help="a cache folder to keep; by default, a new one")
    options = parser.parse_args()
    if not options.cases:
        folder = options.build / "models"
        subprocess.run([sys.executable, BENCH / "make_models.py", folder], check=True)
        options.cases = sorted(path.parent for path in folder.glob("*/model.onnx"))

    print("| model | steps | first compile, s | session, ms | load, ms | compile, ms | ratio |")
    print("|---|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        ratios = [compare(case, options, options.cache or Path(scratch)) for case in options.cases]
    print(f"| **geometric mean** | | | | | | {statistics.geometric_mean(ratios):.2f} |")


if __name__ == "__main__":
    main()
