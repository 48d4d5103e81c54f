"""Splits ResNet-50 between oneDNN and ONNX Runtime, and compares that with ONNX Runtime alone."""

import argparse
import json
import math
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray

ARCHITECTURE = Path(onnx.__file__).parent / "backend/test/data/light/light_resnet50.onnx"
SPLIT, ALONE = "onednn,onnxruntime", "onnxruntime"
TOLERANCE = 1e-3


def random_weight(
    random: np.random.Generator, shape: list[int], is_scale: bool
) -> NDArray[np.float32]:
    if is_scale:
        values = random.uniform(0.7, 1.3, shape)
    elif len(shape) == 1:
        values = random.normal(0, 0.1, shape)
    else:
        values = random.normal(0, 1 / math.sqrt(math.prod(shape[1:])), shape)
    return values.astype(np.float32)


def write_case(folder: Path) -> None:
    """The package fills each weight with one value, on which any comparison would pass."""
    random = np.random.default_rng(0)
    model = onnx.load(ARCHITECTURE)
    graph = model.graph
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    fills = {n.output[0]: n for n in graph.node if n.op_type == "ConstantOfShape"}
    nodes = [node for node in graph.node if node.op_type != "ConstantOfShape"]
    # A normalisation's scale and variance.
    scales = {n.input[k] for n in nodes if n.op_type == "BatchNormalization" for k in (1, 4)}

    weights = {}
    for name in (name for node in nodes for name in node.input):
        if name in fills:
            shape = stored[fills[name].input[0]].tolist()
            weights[name] = random_weight(random, shape, name in scales)
        elif name in stored and stored[name].dtype == np.float32:
            weights[name] = random_weight(random, list(stored[name].shape), name in scales)
        elif name in stored:
            weights[name] = stored[name]

    (image,) = (value for value in graph.input if value.name not in stored)
    initializers = [onnx.numpy_helper.from_array(array, name) for name, array in weights.items()]
    graph = onnx.helper.make_graph(nodes, "resnet50", [image], graph.output, initializers)
    folder.mkdir(parents=True, exist_ok=True)
    model = onnx.helper.make_model(graph, ir_version=4, opset_imports=model.opset_import)
    onnx.save(model, folder / "resnet50.onnx")
    pixels = random.standard_normal([d.dim_value for d in image.type.tensor_type.shape.dim])
    onnx.save_tensor(onnx.numpy_helper.from_array(pixels.astype(np.float32)), folder / "input_0.pb")


def stepgraph(program: Path, *arguments: object) -> str:
    command = [str(word) for word in (program, *arguments)]
    print(f"\n$ {shlex.join(command)}", flush=True)
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"demo: that command failed with status {done.returncode}")
    return done.stdout


def run(program: Path, folder: Path, devices: str) -> tuple[NDArray[np.float32], float]:
    """Returns the model's output, and the median time in milliseconds."""
    outputs = folder / devices.split(",")[0]
    outputs.mkdir(exist_ok=True)
    (outputs / "output_0.pb").unlink(missing_ok=True)
    files = [folder / "resnet50.onnx", "--inputs", folder, "--outputs", outputs]
    options = ["--devices", devices, "--no-fallback", "--repeat", 30, "--json"]
    report = json.loads(stepgraph(program, "run", *files, *options))
    output = onnx.numpy_helper.to_array(onnx.load_tensor(outputs / "output_0.pb"))
    return output, report["median_ms"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the stepgraph command")
    parser.add_argument("folder", type=Path, help="where the model and its outputs go")
    arguments = parser.parse_args()
    program, folder = arguments.program, arguments.folder

    print("Giving the onnx package's ResNet-50 seeded random weights.", flush=True)
    write_case(folder)
    print(stepgraph(program, "plan", folder / "resnet50.onnx", "--devices", SPLIT), end="")
    split, split_ms = run(program, folder, SPLIT)
    alone, alone_ms = run(program, folder, ALONE)

    print(f"\n{'devices':<20}{'median':>11}")
    print(f"{SPLIT:<20}{split_ms:>8.1f} ms\n{ALONE:<20}{alone_ms:>8.1f} ms\n")
    if split.shape != alone.shape:
        sys.exit(f"The outputs differ in shape: {split.shape} and {alone.shape}.")
    error = np.abs(split - alone).max() / np.abs(alone).max()
    difference = f"they differ by {error:.1e} of the largest value, and {TOLERANCE:g} is allowed."
    if not error <= TOLERANCE:
        sys.exit(f"The outputs do not match: {difference}")
    print(f"The outputs match: {difference}")


if __name__ == "__main__":
    main()
