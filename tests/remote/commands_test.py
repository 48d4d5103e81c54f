"""Uses isolated:NAME and mpi:NAME through the program, whose path is in the variable STEPGRAPH."""

import json
import os
import select
import signal
import subprocess
import tempfile
import time
import unittest
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
from numpy.typing import NDArray
from onnx import numpy_helper

WIDTH = 256
LAYERS = 6
LAYER_BYTES = WIDTH * WIDTH * 4
FIRST_FIT = ["--placement", "priority", "--threads", "1"]


def write_perceptron(case: Path) -> None:
    """With two data sets of different batch sizes, and NumPy's results."""
    random = np.random.default_rng(1)
    weights = random.uniform(-0.1, 0.1, (LAYERS, WIDTH, WIDTH)).astype(np.float32)
    nodes = [f"m{k} = MatMul(x{k}, w{k}) x{k + 1} = Tanh(m{k})" for k in range(LAYERS)]
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : 21]> g (float[n, {WIDTH}] x0)'
        f" => (float[n, {WIDTH}] x{LAYERS}) {{ {' '.join(nodes)} }}"
    )
    model.graph.initializer.extend(
        numpy_helper.from_array(weight, f"w{k}") for k, weight in enumerate(weights)
    )
    case.mkdir()
    onnx.save(model, case / "model.onnx")
    for k, batch in enumerate((3, 40)):
        folder = case / f"test_data_set_{k}"
        folder.mkdir()
        value = random.uniform(-1, 1, (batch, WIDTH)).astype(np.float32)
        onnx.save_tensor(numpy_helper.from_array(value), folder / "input_0.pb")
        for weight in weights:
            value = np.tanh(value @ weight)
        onnx.save_tensor(numpy_helper.from_array(value), folder / "output_0.pb")


def command(*arguments: object, ranks: int = 0) -> list[str]:
    launcher = [os.environ.get("MPIEXEC", "mpiexec"), "-n", str(ranks)] if ranks else []
    return [*launcher, os.environ["STEPGRAPH"], *map(str, arguments)]


def stat(process: int) -> list[str]:
    """The fields after its name, or none if it has ended."""
    try:
        fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return []
    return [] if fields[:1] == ["Z"] else fields


def descendants(parent: int) -> list[int]:
    processes = [int(entry.name) for entry in Path("/proc").glob("[0-9]*")]
    children = [each for each in processes if stat(each)[1:2] == [str(parent)]]
    return children + [each for child in children for each in descendants(child)]


class Commands(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        write_perceptron(self.folder / "case")

    def start(
        self, *arguments: object, ranks: int = 0, stderr: int = subprocess.PIPE
    ) -> subprocess.Popen[str]:
        process = subprocess.Popen(
            command(*arguments, ranks=ranks),
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
        )
        self.enterContext(process)
        self.addCleanup(process.terminate)
        return process

    def call(self, *arguments: object, ranks: int = 0, status: int = 0) -> str:
        """Gives standard output after a success, and otherwise standard error."""
        process = self.start(*arguments, ranks=ranks)
        out, err = process.communicate(timeout=120)
        self.assertEqual(process.returncode, status, f"{arguments}\n{out}\n{err}")
        return err if status else out

    def run_case(self, devices: str, *more: object, ranks: int = 0) -> dict[str, Any]:
        arguments = ["case/model.onnx", "--inputs", "case/test_data_set_1", "--devices", devices]
        return dict(json.loads(self.call("run", *arguments, "--json", *more, ranks=ranks)))

    def output(self, folder: str) -> NDArray[Any]:
        return numpy_helper.to_array(onnx.load_tensor(self.folder / folder / "output_0.pb"))

    def start_endless_run(self, devices: str, ranks: int = 0) -> subprocess.Popen[str]:
        """Returns once every device is open and the model is running."""
        arguments = ["case/model.onnx", "--devices", devices, *FIRST_FIT, "--repeat", 10_000_000]
        # Progress is shown sooner on a terminal.
        self.screen, terminal = os.openpty()
        self.addCleanup(os.close, self.screen)
        process = self.start("run", *arguments, ranks=ranks, stderr=terminal)
        os.close(terminal)
        self.wait_for(b" of 10000000")
        return process

    def wait_for(self, words: bytes) -> None:
        shown = b""
        deadline = time.monotonic() + 60
        while words not in shown:
            self.assertLess(time.monotonic(), deadline, shown)
            if select.select([self.screen], [], [], 1)[0]:
                shown += os.read(self.screen, 4096)

    def assert_all_end(self, processes: list[int]) -> None:
        self.assertTrue(processes)
        deadline = time.monotonic() + 30
        while any(map(stat, processes)) and time.monotonic() < deadline:
            time.sleep(0.01)
        self.assertEqual([each for each in processes if stat(each)], [])

    def test_check(self) -> None:
        for name, ranks in (("isolated:onednn", 0), ("mpi:onednn", 3)):
            devices = f"{name},onnxruntime"
            options = ["--devices", devices, "--no-fallback", "--atol", 1e-5, *FIRST_FIT]
            lines = self.call("check", "case", *options, ranks=ranks).splitlines()
            self.assertEqual(lines, ["passed  case", "1 passed, 0 failed, 0 skipped"])
            steps = self.run_case(devices, "--no-fallback", *FIRST_FIT, ranks=ranks)["steps"]
            self.assertIn(name, [step.get("device") for step in steps if step["kind"] == "execute"])

    def test_control_flow_sequences_strings_and_unknown_sizes_cross(self) -> None:
        node = Path(os.environ["STEPGRAPH_ONNX_TEST_DATA"]) / "node"
        names = ["if", "loop11", "sequence_insert_at_back", "nonzero_example", "string_concat"]
        cases = [node / f"test_{name}" for name in names]
        for devices, ranks in (("isolated:onnxruntime", 0), ("mpi:onnxruntime", 2)):
            out = self.call("check", *cases, "--devices", devices, "--no-fallback", ranks=ranks)
            self.assertEqual(out.splitlines()[-1], "5 passed, 0 failed, 0 skipped")

    def test_a_model_that_fits_no_single_rank(self) -> None:
        devices = f"mpi:onnxruntime:{4 * LAYER_BYTES}"
        self.run_case("onnxruntime", "--outputs", "whole")
        steps = self.run_case(devices, "--no-fallback", "--outputs", "split", ranks=3)["steps"]
        used = {step["device"] for step in steps if step["kind"] == "execute"}
        self.assertEqual(used, {devices, f"{devices}#2"})
        np.testing.assert_allclose(self.output("split"), self.output("whole"), atol=1e-6)
        refusal = self.call("run", "case/model.onnx", "--devices", devices, ranks=2, status=1)
        self.assertIn("capacity", refusal)

    def test_a_stream_passes_through_drivers_and_ranks(self) -> None:
        for devices, ranks in (
            ("isolated:onnxruntime,isolated:onnxruntime", 0),
            (f"mpi:onnxruntime:{4 * LAYER_BYTES}", 3),
        ):
            options = [
                "--threads",
                1,
                "--no-fallback",
                "--placement",
                "cost" if ranks else "random:3",
            ]
            options += ["--objective", "throughput", "--outputs", "out", "--stream", 12]
            steps = self.run_case(devices, *options, ranks=ranks)["steps"]
            self.assertEqual(
                len({each["device"] for each in steps if each["kind"] == "execute"}), 2
            )
            expected = self.output("case/test_data_set_1")
            np.testing.assert_allclose(self.output("out"), expected, atol=1e-5)

    def test_the_cache_serves_an_isolated_device(self) -> None:
        options = ["--cache", "cache", "--no-fallback", "--outputs", "out"]
        hits = [self.run_case("isolated:onnxruntime", *options)["cache_hit"] for _ in range(2)]
        self.assertEqual(hits, [False, True])
        expected = self.output("case/test_data_set_1")
        np.testing.assert_allclose(self.output("out"), expected, atol=1e-5)

    def test_a_killed_driver_falls_back_and_a_killed_program_leaves_no_driver(self) -> None:
        process = self.start_endless_run("isolated:onednn,onnxruntime")
        (first,) = descendants(process.pid)
        os.kill(first, signal.SIGKILL)
        self.wait_for(b"died of signal 9")
        while not (drivers := descendants(process.pid)):
            self.assertIsNone(process.poll())
        process.kill()
        self.assert_all_end(drivers)

    def test_a_rank_that_dies_ends_the_job(self) -> None:
        process = self.start_endless_run("mpi:onnxruntime", ranks=3)
        job = descendants(process.pid)
        environments = {each: Path(f"/proc/{each}/environ").read_bytes() for each in job}
        (victim,) = (each for each in job if b"_RANK=1\0" in environments[each])
        os.kill(victim, signal.SIGKILL)
        process.communicate(timeout=60)
        self.assertNotEqual(process.returncode, 0)
        self.assert_all_end(job)

    def test_bad_names(self) -> None:
        for devices, ranks, words in (
            ("isolated:tpu", 0, "no device is named 'tpu'"),
            ("mpi:tpu", 2, "no device is named 'tpu'"),
            ("mpi:onednn:1GB", 2, "BYTES is a whole number"),
            ("mpi:onednn", 0, "mpiexec -n 2 or more"),
            ("mpi:onednn,mpi:onnxruntime", 2, "mpiexec -n 3 or more"),
        ):
            message = self.call("check", "case", "--devices", devices, ranks=ranks, status=2)
            self.assertEqual(message.count(words), 1, message)


if __name__ == "__main__":
    unittest.main()
