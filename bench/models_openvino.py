"""OpenVINO, as a peer that models.py times. What Python itself costs is left out of its figures."""

import argparse
import importlib
import json
import resource
import statistics
import sys
import time
from pathlib import Path

import numpy as np


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--inputs", type=Path, required=True)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeat", type=int, default=0)
    arguments = parser.parse_args()
    count = len(list(arguments.inputs.glob("*.npy")))
    inputs = [np.load(arguments.inputs / f"{k}.npy") for k in range(count)]

    interpreter = peak_megabytes()
    start = time.perf_counter()
    # The package's own import also starts its converter and that tool's usage reports.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    openvino = importlib.import_module("openvino")
    settings = {
        "INFERENCE_NUM_THREADS": arguments.threads,
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",  # It would choose bfloat16 where the processor has it.
    }
    request = openvino.Core().compile_model(arguments.model, "CPU", settings).create_infer_request()
    request.infer(inputs)
    start_up = time.perf_counter() - start

    times = []
    for _ in range(arguments.repeat + 2 if arguments.repeat else 0):
        start = time.perf_counter()
        request.infer(share_outputs=True)
        times.append(time.perf_counter() - start)
    report = {
        "median_ms": 1e3 * statistics.median(times[2:] or [start_up]),
        "max_ms": 1e3 * max(times[2:] or [start_up]),
        "seconds": start_up,
        "megabytes": peak_megabytes() - interpreter,
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main()
