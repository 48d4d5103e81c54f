"""Runs the stepgraph program as a user does. Its path is in the variable STEPGRAPH."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
from numpy.typing import NDArray
from onnx import numpy_helper

DEVICES = Path(__file__).resolve().parents[2] / "examples" / "devices"
BOTH = ["--devices", "onednn,onnxruntime"]
GATE = "g (float[n, 2] x) => (float[n, 2] y) { r = Relu(x) s = Sign(r) y = Add(r, s) }"
X = np.array([[-1, 2]], np.float32)
Y = np.array([[0, 3]], np.float32)

Arrays = list[NDArray[Any]]


def parse(graph: str) -> onnx.ModelProto:
    return onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 21]>' + graph)


class Program(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def call(
        self, *arguments: object, status: int = 0, shell: str = ":"
    ) -> subprocess.CompletedProcess[str]:
        """Runs the program, in a shell that has run the command `shell`."""
        command = ["sh", "-c", shell + '; exec "$0" "$@"', os.environ["STEPGRAPH"]]
        command += map(str, arguments)
        done = subprocess.run(
            command, cwd=self.folder, capture_output=True, text=True, timeout=120, check=False
        )
        self.assertEqual(done.returncode, status, f"{command}\n{done.stdout}\n{done.stderr}")
        return done

    def report(self, *arguments: object, status: int = 0) -> dict[str, Any]:
        return dict(json.loads(self.call(*arguments, "--json", status=status).stdout))

    def case(self, name: str, model: onnx.ModelProto, *data_sets: tuple[Arrays, Arrays]) -> str:
        """Writes a case folder, and returns its model's path."""
        (self.folder / name).mkdir()
        onnx.save(model, self.folder / name / "model.onnx")
        for k, data_set in enumerate(data_sets):
            folder = self.folder / name / f"test_data_set_{k}"
            folder.mkdir()
            for kind, arrays in zip(("input", "output"), data_set, strict=True):
                for i, array in enumerate(arrays):
                    onnx.save_tensor(numpy_helper.from_array(array), folder / f"{kind}_{i}.pb")
        return f"{name}/model.onnx"

    def output(self, index: int = 0) -> NDArray[Any]:
        return numpy_helper.to_array(onnx.load_tensor(self.folder / f"out/output_{index}.pb"))
