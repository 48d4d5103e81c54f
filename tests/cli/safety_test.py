"""That the stepgraph program reads the right files, loses none, and checks what it says it does."""

import json
import os
import signal
import subprocess
import unittest
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from program import BOTH, DEVICES, GATE, Program, X, Y, parse

DIFFERENCE = (
    "g (float[1, 2] a, float[1, 2] b) => (float[] y, float[] z) { y = Sub(a, b) z = Neg(a) }"
)
TOTAL = """g (float[?, 2] h, float[1, 2] x) => (float[] next, float[] y) {}
    {{ next = Add(x, h) y = Neg(next) }}"""


def chain(length: int, node: str) -> str:
    return " ".join(f"t{k + 1} = {node.format(k)}" for k in range(length))


class Binding(Program):
    def save(self, path: str, array: np.ndarray, name: str = "") -> None:
        (self.folder / path).parent.mkdir(exist_ok=True)
        onnx.save_tensor(numpy_helper.from_array(array, name), self.folder / path)

    def test_tensors_bind_by_name(self) -> None:
        model = self.case("c", parse(DIFFERENCE))
        for path, array, name in [
            ("input_0", Y, "b"),
            ("input_1", X, "a"),
            ("output_0", -X, "z"),
            ("output_1", X - Y, "y"),
        ]:
            self.save(f"c/test_data_set_0/{path}.pb", array, name)
        self.call("check", "c")
        run = ["run", model, "--inputs", "c/test_data_set_0", "--outputs", "out"]
        self.call(*run)
        np.testing.assert_array_equal(self.output(), X - Y)
        self.save("c/test_data_set_0/input_1.pb", X)
        self.assertIn("are both for the input 'b'", self.call(*run, status=2).stderr)

    def test_a_named_tensor_replaces_an_initializer(self) -> None:
        graph = "g (float[1, 2] b = {5, 5}, float[1, 2] x) => (float[] y) { y = Sub(x, b) }"
        self.save("in/input_0.pb", X)
        self.save("in/input_1.pb", Y, "b")
        self.call("run", self.case("c", parse(graph)), "--inputs", "in", "--outputs", "out")
        np.testing.assert_array_equal(self.output(), X - Y)

    def test_a_state_renumbers_no_file(self) -> None:
        model = self.case("c", parse(TOTAL.format("")), ([Y, X], [X + Y, -X - Y]))
        self.call("check", "c", "--state", "h=next")
        files = ["--inputs", "c/test_data_set_0", "--outputs", "out"]
        self.call("run", model, "--state", "h=next", "--repeat", 2, *files)
        np.testing.assert_array_equal([self.output(0), self.output(1)], [X + Y, -X - Y])

    def test_a_state_starts_from_its_initializer_or_its_shape(self) -> None:
        np.save(self.folder / "x.npy", X)
        options = ["--state", "h=next", "--input", "x=x.npy", "--outputs", "out"]
        learned = self.case("learned", parse(TOTAL.format("<float[1, 2] h = {5, 6}>")))
        self.call("run", learned, *options, "--repeat", 2)
        np.testing.assert_array_equal(self.output(), X + np.array([5, 6]))
        bare = self.case("bare", parse(TOTAL.format("")))
        self.assertIn(
            "starts empty and stays so", self.call("run", bare, *options, status=2).stderr
        )
        self.call("run", bare, *options, "--shape", "h=3,2")
        np.testing.assert_array_equal(self.output(), np.repeat(X, 3, 0))

    def test_a_shape_also_sizes_the_seeded_inputs_that_share_its_names(self) -> None:
        graph = "g (float[n, m] a, float[n, m] b) => (float[] y) { y = Concat<axis = 0>(a, b) }"
        report = self.report("run", self.case("c", parse(graph)), "--shape", "a=3,5")
        self.assertEqual(report["outputs"][0]["shape"], [6, 5])

    def test_a_pin_matches_only_the_files_operations(self) -> None:
        graph = """g (float[2] x, int64 n) => (float[] y) { y = Loop(n, "", x) <body =
            b (int64 i, bool c, float[2] v) => (bool c, float[2] u) { u = Add(v, x) }> }"""
        model = self.case("c", parse(graph))
        steps = self.report("plan", model, *BOTH, "--pin", "Add=onednn")["steps"]
        self.assertEqual([len(s["operations"]) for s in steps if s.get("device") == "onednn"], [1])
        message = self.call("plan", model, "--forbid", "Less=onednn", status=2).stderr
        self.assertIn("no operation 'Less'", message)


class Checking(Program):
    def test_check_fails_when_it_checked_nothing(self) -> None:
        self.case("bare", parse(GATE))
        self.assertIn("nothing was checked", self.call("check", "bare", status=1).stdout)

    def test_an_idle_device_gets_a_note(self) -> None:
        self.case(
            "c", parse("g (float[1, 2] x) => (float[] y) { y = Sign(x) }"), ([X], [np.sign(X)])
        )
        self.assertIn("onednn was given no operation", self.call("check", "c", *BOTH).stderr)

    def test_check_fails_when_a_device_always_fell_back(self) -> None:
        # With no room to share the weights, a driver starts but can prepare nothing.
        model = parse("g (float[1, 2] x) => (float[] y) { p = MatMul(x, w) y = ReduceMax(p) }")
        model.graph.initializer.append(numpy_helper.from_array(np.ones((2, 1 << 20), "f"), "w"))
        self.case("c", model, ([X], [np.ones((1, 1), "f")]))
        check = ["check", "c", "--devices", "isolated:onnxruntime,onnxruntime"]
        check += ["--placement", "priority"]
        self.call(*check)
        done = self.call(*check, status=1, shell="ulimit -f 4096")
        self.assertIn("isolated:onnxruntime fell back in every run", done.stdout)

    def test_a_timeout_fails_a_run(self) -> None:
        graph = f"g (float[512, 512] t0) => (float[] t1000) {{ {chain(1000, 'MatMul(t{0}, t0)')} }}"
        run = ["run", self.case("c", parse(graph)), "--devices", "onnxruntime", "--timeout", 0.01]
        self.assertIn("deadline", self.call(*run, status=1).stderr)


class Surroundings(Program):
    def test_what_a_library_prints_stays_out_of_the_json(self) -> None:
        run = ["run", self.case("c", parse(GATE)), "--placement", "priority", "--json"]
        for devices in ("onednn,onnxruntime", "isolated:onednn,onnxruntime"):
            done = self.call(*run, "--devices", devices, shell="export ONEDNN_VERBOSE=1")
            self.assertIn("onednn_verbose", done.stderr)
            self.assertEqual(json.loads(done.stdout)["fallbacks"], 0)

    def test_a_crash_in_a_kernel_becomes_a_message(self) -> None:
        model = self.case("c", parse(GATE))
        command = [os.environ["STEPGRAPH"], "run", model, "--repeat", "1000000"]
        with subprocess.Popen(command, cwd=self.folder, stderr=subprocess.PIPE, text=True) as child:
            assert child.stderr is not None
            self.assertIn("seeded values", child.stderr.readline())  # It is at work.
            child.send_signal(signal.SIGFPE)
            self.assertIn("an arithmetic fault stopped the work", child.stderr.read())
        self.assertEqual(child.returncode, 1)

    def test_wide_models_need_few_open_files(self) -> None:
        outputs = ", ".join(f"float[] t{k + 1}" for k in range(300))
        model = parse(f"g (float[2] t0) => ({outputs}) {{ {chain(300, 'Add(t{0}, w{0})')} }}")
        for k in range(300):
            model.graph.initializer.append(numpy_helper.from_array(np.ones(2, "f"), f"w{k}"))
        separately: dict[str, Any] = {"all_tensors_to_one_file": False, "size_threshold": 0}
        onnx.save(model, self.folder / "m.onnx", save_as_external_data=True, **separately)
        np.save(self.folder / "x.npy", X[0])
        run = ["run", "m.onnx", "--input", "t0=x.npy", "--outputs", "out", "--no-fallback"]
        run += ["--devices", "isolated:onnxruntime,onnxruntime", "--placement", "random:1"]
        self.call(*run, shell="ulimit -n 160")
        np.testing.assert_array_equal(self.output(299), X[0] + 300)


class Files(Program):
    def test_no_output_replaces_an_input(self) -> None:
        model = parse("g (float[1, 2] x) => (float[] y) { y = Add(x, w) }")
        model.graph.initializer.append(numpy_helper.from_array(X, "w"))
        external: dict[str, Any] = {"location": "w.bin", "size_threshold": 0}
        onnx.save(model, self.folder / "m.onnx", save_as_external_data=True, **external)
        onnx.save_tensor(numpy_helper.from_array(X), self.folder / "output_0.pb")
        (self.folder / "link").symlink_to("m.onnx")
        (self.folder / "cpu.json").write_text((DEVICES / "cpu.json").read_text())
        before = {path: path.read_bytes() for path in self.folder.iterdir()}
        for command in [
            "run m.onnx --trace link",
            "run m.onnx --trace w.bin",
            "run m.onnx --input x=output_0.pb --outputs .",
            "plan m.onnx --dot ./m.onnx",
            "plan m.onnx --devices cpu.json --html cpu.json",
        ]:
            self.assertIn("would overwrite", self.call(*command.split(), status=2).stderr)
        self.call("plan", "m.onnx", "--dot", "both", "--html", "both", status=2)
        self.assertEqual({path: path.read_bytes() for path in self.folder.iterdir()}, before)

    def test_a_failed_pack_leaves_its_input(self) -> None:
        rows = "id,lower,upper,size\n" + "".join(f"b{k},{k},{k + 2},8\n" for k in range(500))
        (self.folder / "b.csv").write_text(rows)
        pack = ["pack", "b.csv", "--output", "b.csv"]
        self.assertIn("cannot write", self.call(*pack, status=2, shell="ulimit -f 1").stderr)
        self.call(*pack, "--capacity", 8, status=1)
        self.assertEqual([path.read_text() for path in self.folder.iterdir()], [rows])

    def test_a_file_over_its_limit_is_not_read(self) -> None:
        for name, command in [("b.csv", "pack"), ("m.onnx", "plan"), ("p.json", "plan")]:
            with (self.folder / name).open("wb") as file:
                file.truncate(4 << 30)
            done = self.call(
                command,
                name,
                "--threads" if command == "plan" else "--capacity",
                1,
                status=2,
                shell="ulimit -v 1000000",
            )
            self.assertIn("than the limit", done.stderr)

    def test_the_cache_follows_a_device_file(self) -> None:
        device = json.loads((DEVICES / "cpu.json").read_text())
        plan = ["plan", self.case("c", parse(GATE)), "--devices", "d.json", "--cache", "cache"]
        hits = []
        for launch in (1, 1, 2):
            (self.folder / "d.json").write_text(json.dumps(device | {"launch_us": launch}))
            hits.append(self.report(*plan)["cache_hit"])
        self.assertEqual(hits, [False, True, False])

    def test_a_cache_that_cannot_be_written_gives_a_note(self) -> None:
        model = parse("g (float[1, 256] x) => (float[] y) { y = MatMul(x, w) }")
        model.graph.initializer.append(numpy_helper.from_array(np.ones((256, 256), "f"), "w"))
        run = ["run", self.case("c", model), "--devices", "onnxruntime", "--cache", "cache"]
        self.assertIn("the cache was not updated", self.call(*run, shell="ulimit -f 64").stderr)


if __name__ == "__main__":
    unittest.main()
