"""Bakes a .tflite model, builds it for a Cortex-M4, and runs it in QEMU."""

import argparse
import hashlib
import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NoReturn

ROOT = Path(__file__).resolve().parent.parent
PROGRAM = """\
#include "model.hpp"
#include "run_model.hpp"

static stepgraph::BakedPlan<BakedModel, stepgraph::tflite::Int8Device> plan;

int main() { return board::run_model(plan) ? 0 : 1; }
"""
# What examples/firmware/mps2.ld has room for.
LIMITS = {"arena_bytes": (4 << 20) - (65 << 10), "constant_bytes": 16 << 20}
FAILED, BAD_INPUT = 1, 2


def fail(status: int, message: str) -> NoReturn:
    print(f"dev firmware: {message}", file=sys.stderr)
    sys.exit(status)


def bake(options: argparse.Namespace, folder: Path) -> dict[str, Any]:
    baker = options.build / "examples/cli/stepgraph-bake"
    command = [baker, options.model, folder / "model.hpp"]
    command.append("keep" if options.keep_input else "overwrite")
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if done.returncode != 0:
        sys.exit(max(done.returncode, FAILED))
    baked = dict(json.loads(done.stdout))
    for key, most in LIMITS.items():
        if baked[key] > most:
            fail(FAILED, f"{key} is {baked[key]}, and the emulated board has room for {most}")
    return baked


def build_and_run(options: argparse.Namespace, folder: Path) -> dict[str, int]:
    (folder / "main.cpp").write_text(PROGRAM)
    command = [str(ROOT / "examples/firmware/cortex-m.sh"), "firmware.elf", "main.cpp"]
    # timeout(1) ends the compiler's processes too.
    command = ["timeout", str(options.timeout), *command]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode == 124:
        fail(FAILED, f"building and running took more than --timeout, {options.timeout} s")
    sizes = re.search(r"^\s*(\d+)\s+(\d+)\s+(\d+)\s.*firmware\.elf$", done.stdout, re.MULTILINE)
    stack = re.search(r"^stack: (\d+) bytes$", done.stderr, re.MULTILINE)
    if done.returncode != 0 or not sizes or not stack:
        fail(FAILED, f"the firmware failed:\n{done.stdout}{done.stderr}")
    text, data, bss = map(int, sizes.groups())
    return {"ram_bytes": data + bss, "stack_bytes": int(stack[1]), "flash_bytes": text + data}


def run(options: argparse.Namespace, folder: Path) -> dict[str, Any]:
    for source in (options.model, options.input):
        if options.output.exists() and options.output.samefile(source):
            fail(BAD_INPUT, f"writing {options.output} would overwrite the input {source}")
    baked = bake(options, folder)
    wanted = sum(baked["input_bytes"])
    with options.input.open("rb") as file:
        given = file.read(wanted + 1)
    if len(given) != wanted:
        size = "more" if len(given) > wanted else len(given)
        fail(BAD_INPUT, f"the model takes {wanted} bytes of input, but {options.input} has {size}")
    (folder / "input.bin").write_bytes(given)
    measured = build_and_run(options, folder)
    options.output.write_bytes((folder / "output.bin").read_bytes())

    digest = hashlib.sha256((folder / "model.hpp").read_bytes()).hexdigest()
    kept = options.build.resolve() / "firmware" / digest[:12]
    kept.mkdir(parents=True, exist_ok=True)
    for name in ("model.hpp", "main.cpp", "firmware.elf"):
        shutil.copy(folder / name, kept)
    return {"elf": str(kept / "firmware.elf"), "arena_bytes": baked["arena_bytes"], **measured}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev firmware", description=__doc__)
    parser.add_argument("model", type=Path, metavar="MODEL.tflite")
    parser.add_argument("--input", type=Path, required=True, help="the inputs' raw bytes, in order")
    parser.add_argument("--output", type=Path, required=True, help="gets those of the outputs")
    parser.add_argument(
        "--keep-input", action="store_true", help="do not overwrite it in the arena"
    )
    parser.add_argument("--timeout", type=int, default=600, metavar="SECONDS")
    parser.add_argument("--json", action="store_true", help="one JSON object on standard output")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help=argparse.SUPPRESS)
    options = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory() as folder:
            report = run(options, Path(folder))
    except OSError as error:
        fail(BAD_INPUT, str(error))
    lines = [f"{key:12} {value}" for key, value in report.items()]
    print(json.dumps(report) if options.json else "\n".join(lines))


if __name__ == "__main__":
    main()
