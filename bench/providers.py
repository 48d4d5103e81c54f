#!/usr/bin/env python
"""Times a calibrated plan beside ONNX Runtime's own split for a provider, and the CPU alone.

All three use the same build of ONNX Runtime, in a process each, and take turns. See
docs/providers.md.
"""

import argparse
import math
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from models import BENCH, TO_NPY, Command, Rounds, measure, median, number, take_turns

CPU, SPLIT, OURS = "CPU alone", "ONNX Runtime's split", "calibrated"
CASES = ["bert", "decoding_loop", "mobilenet_v2", "squeezenet", "ssdlite"]


def compare(case: Path, options: argparse.Namespace, scratch: Path) -> Rounds:
    model, data = case / "model.onnx", case / "test_data_set_0"
    inputs = [data / f"input_{k}.pb" for k in range(len(list(data.glob("input_*.pb"))))]
    subprocess.run([sys.executable, "-c", TO_NPY, scratch, *inputs], check=True)
    common = ["--threads", options.threads, "--ort-library", options.ort_library]
    alone = [options.build / "bench/models", model, "--inputs", scratch, *common]
    ours = [options.build / "examples/cli/stepgraph", "run", model, "--inputs", data, *common]
    ours += ["--devices", f"ort:{options.plugin},onnxruntime", "--no-fallback", "--json"]
    ours += ["--calibrate", "--cache", scratch / "cache"]
    measure(*ours)

    commands: dict[str, Command] = {CPU: alone, OURS: ours}
    commands[SPLIT] = [*alone, "--plugin", options.plugin]
    first = take_turns(commands, 1, "--repeat", 3)
    best = min(median(first, each, "median_ms") for each in (CPU, SPLIT))
    # A peer that is far behind needs no closer look.
    for each in (CPU, SPLIT):
        if median(first, each, "median_ms") > 5 * best:
            del commands[each]
    repeat = max(5, math.ceil(1e3 * options.seconds / best))
    return first | take_turns(commands, options.rounds, "--repeat", repeat)


def main() -> None:
    plugins = os.environ.get("STEPGRAPH_ORT_PLUGINS", "").split(":")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", type=Path, help="by default, it makes some")
    parser.add_argument("--plugin", default=plugins[0], help="the provider's library")
    parser.add_argument("--ort-library", default=os.environ.get("STEPGRAPH_ORT_LIBRARY", ""))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--seconds", type=float, default=0.5, help="of timed runs in each round")
    parser.add_argument("--build", type=Path, default=BENCH.parent / "build")
    options = parser.parse_args()
    if not options.cases:
        folder = options.build / "models"
        subprocess.run([sys.executable, BENCH / "make_models.py", folder, *CASES], check=True)
        options.cases = [folder / name for name in CASES]

    print("Median / slowest run, ms, and the median of the rounds' ratios to the better peer\n")
    print(f"| model | {CPU} | {SPLIT} | {OURS} | ratio |\n|---|--:|--:|--:|--:|")
    for case in options.cases:
        with tempfile.TemporaryDirectory() as scratch:
            rounds = compare(case, options, Path(scratch))
        medians = {each: median(rounds, each, "median_ms") for each in (CPU, SPLIT, OURS)}
        cells = [
            f"{number(middle)} / {number(max(turn.max_ms for turn in rounds[each]))}"
            for each, middle in medians.items()
        ]
        # The machine's speed drifts, so each round is compared with itself.
        better = min(CPU, SPLIT, key=medians.__getitem__)
        pairs = zip(rounds[OURS], rounds[better], strict=True)
        ratio = statistics.median(ours.median_ms / peer.median_ms for ours, peer in pairs)
        print(f"| {case.name} | {' | '.join(cells)} | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    main()
