#!/usr/bin/env python
"""MLPerf Tiny's four models as firmware in QEMU, beside two peers' RAM. See docs/firmware.md."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from tflite_writer import Writer, differences, reference

ROOT = Path(__file__).resolve().parent.parent

# TensorFlow Lite Micro's arena, from its Python package on x86-64, and X-CUBE-AI 9.0's
# activations, from ST's entries in MLPerf Tiny 1.2.
PEERS = {
    "anomaly_detection": (3_984, 2_048),
    "keyword_spotting": (24_272, 22_272),
    "image_classification": (55_984, 56_672),
    "visual_wake_words": (103_680, 58_624),
}


def classify(w: Writer, x: int, classes: int) -> int:
    _, rows, columns, depth = w.shape(x)
    x = w.pool(x, "AVERAGE", (rows, columns), (rows, columns))
    return w.softmax(w.dense(w.reshape(x, [1, depth]), classes), 1 / (40 * w.scale(x) * depth**0.5))


def separable(w: Writer, x: int, channels: int, stride: int = 1) -> int:
    x = w.conv(x, w.shape(x)[3], (3, 3), (stride, stride), depthwise=True, activation=1)
    return w.conv(x, channels, activation=1)


def anomaly_detection(w: Writer) -> int:
    x = w.input(1, 640)
    for units in [128] * 4 + [8] + [128] * 4:
        x = w.dense(x, units, activation=1)
    return w.dense(x, 640)


def keyword_spotting(w: Writer) -> int:
    x = w.conv(w.input(1, 49, 10, 1), 64, (10, 4), (2, 2), activation=1)
    for _ in range(4):
        x = separable(w, x, 64)
    return classify(w, x, 12)


def image_classification(w: Writer) -> int:
    x = w.conv(w.input(1, 32, 32, 3), 16, (3, 3), activation=1)
    for channels, stride in ((16, 1), (32, 2), (64, 2)):
        y = w.conv(w.conv(x, channels, (3, 3), (stride, stride), activation=1), channels, (3, 3))
        x = w.add(x if stride == 1 else w.conv(x, channels, (1, 1), (2, 2)), y, activation=1)
    return classify(w, x, 10)


def visual_wake_words(w: Writer) -> int:
    x = w.conv(w.input(1, 96, 96, 3), 8, (3, 3), (2, 2), activation=1)
    for channels in [16, 32, 32, 64, 64, *[128] * 6, 256, 256]:
        x = separable(w, x, channels, 2 if 16 < channels != w.shape(x)[3] else 1)
    return classify(w, x, 2)


def write_stand_ins(folder: Path) -> None:
    """The same layers with seeded weights, which take the same RAM."""
    for layers in (anomaly_detection, keyword_spotting, image_classification, visual_wake_words):
        writer, path = Writer(0), folder / layers.__name__
        model, given = writer.finish(layers(writer)), writer.seeded_input()
        path.with_suffix(".tflite").write_bytes(model)
        path.with_suffix(".input.bin").write_bytes(given)
        path.with_suffix(".output.bin").write_bytes(reference(model, given))


def measure(path: Path, output: Path, build: Path) -> float:
    """Prints the model's row, and returns its share of TensorFlow Lite Micro's RAM."""
    command = [sys.executable, ROOT / "tools/firmware.py", path.with_suffix(".tflite"), "--json"]
    command += ["--input", path.with_suffix(".input.bin"), "--output", output, "--build", build]
    done = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=False)
    if done.returncode != 0:
        sys.exit(done.returncode)
    report, peers = json.loads(done.stdout), PEERS[path.name]
    ratio = float(report["ram_bytes"] / peers[0])
    error = max(differences(output.read_bytes(), path.with_suffix(".output.bin").read_bytes()))
    sizes = [*peers, *(report[f"{key}_bytes"] for key in ("ram", "arena", "stack", "flash"))]
    cells = " | ".join(f"{size:,}" for size in sizes)
    print(f"| {path.name} | {cells} | {ratio:.2f} | {error} |", flush=True)
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    files = "with NAME.tflite, NAME.input.bin and NAME.output.bin; by default, seeded stand-ins"
    parser.add_argument("folder", type=Path, nargs="?", help=files)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if options.folder is None:
            print("The models' layers with seeded weights, against LiteRT's reference kernels.\n")
            write_stand_ins(scratch)
        print("| model | TFLM | X-CUBE-AI | RAM | arena | stack | flash | RAM / TFLM | error |")
        print("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
        paths = [(options.folder or scratch) / model for model in PEERS]
        ratios = [measure(path, scratch / "output", options.build) for path in paths]
    print(f"\nRAM / TFLM in geometric mean: {statistics.geometric_mean(ratios):.3f}")


if __name__ == "__main__":
    main()
