"""The commands of the stepgraph program."""

import json
import unittest
from typing import Any

import numpy as np
from onnx import TensorProto, helper
from program import BOTH, DEVICES, GATE, Program, X, Y, parse


class Commands(Program):
    def test_devices(self) -> None:
        listed = {each["name"]: each for each in self.report("devices")["devices"]}
        self.assertTrue(listed["onnxruntime"]["available"] and listed["onednn"]["default"])
        shipped = sorted(DEVICES.glob("*.json"))
        table = self.call("devices", "--devices", ",".join(map(str, shipped))).stdout
        self.assertEqual(len(table.splitlines()), len(shipped) + 1)

    def test_run(self) -> None:
        model = self.case("gate", parse(GATE), ([X], [Y]))
        files = ["--inputs", "gate/test_data_set_0", "--outputs", "out", "--trace", "trace.json"]
        report = self.report("run", model, *BOTH, "--placement", "priority", "--repeat", 3, *files)
        np.testing.assert_array_equal(self.output(), Y)
        steps = [(step["device"], step["operations"]) for step in report["steps"]]
        self.assertEqual(steps, [("onednn", [0]), ("onnxruntime", [1]), ("onednn", [2])])
        self.assertEqual((report["runs"], report["fallbacks"], report["cache_hit"]), (3, 0, False))
        self.assertGreater(report["median_ms"], 0)
        events = json.loads((self.folder / "trace.json").read_text())["traceEvents"]
        self.assertEqual([e["name"] for e in events if e["ph"] == "X"], ["Relu", "Sign", "Add"])

    def test_a_trace_has_the_kernels_within_a_step(self) -> None:
        graph = "g (float[1, 2] x) => (float[1, 2] y) <float[2, 2] w = {1, 2, 3, 4}>"
        model = self.case(
            "step", parse(graph + "{ s = Softmax(x)  p = MatMul(s, w)  y = Relu(p) }")
        )
        runtime = ["--devices", "onnxruntime", "--cache", "cache"]
        for devices in (runtime, runtime, [*BOTH, "--placement", "priority"]):
            printed = self.call("run", model, *devices, "--trace", "trace.json").stdout
            self.assertRegex(printed, r"Measured\n(.*\n)*.*Softmax")
            events = json.loads((self.folder / "trace.json").read_text())["traceEvents"]
            step, *kernels = (event for event in events if event["ph"] == "X")
            computed = [i for kernel in kernels for i in kernel["args"].get("operations", [])]
            self.assertEqual(computed, [0, 1, 2])
            self.assertGreater(kernels[0]["args"]["estimated_us"], 0)
            self.assertGreaterEqual(kernels[0]["ts"], step["ts"])

    def test_an_input_replaces_an_initializer(self) -> None:
        graph = "g (float[1, 2] x, float[1, 2] b) => (float[1, 2] y) <float[1, 2] b = {5, 5}>"
        model = self.case("add", parse(graph + "{ y = Add(x, b) }"))
        np.save(self.folder / "x.npy", X)
        self.call("run", "--input", "x=x.npy", model, "--outputs", "out")
        np.testing.assert_array_equal(self.output(), X + 5)
        self.call("run", model, "--input", "x=x.npy", "--input", "b=x.npy", "--outputs", "out")
        np.testing.assert_array_equal(self.output(), X + X)

    def test_seeded_inputs_are_valid_and_repeatable(self) -> None:
        graph = """g (int64[batch, n] ids, int64[batch, n] mask)
            => (float[batch, n] y, int64[batch, n] m)
            <float[3] table = {7, 8, 9}> { y = Gather(table, ids) m = Identity(mask) }"""
        model = self.case("lookup", parse(graph))
        arguments = ["run", model, "--dim", "n=64", "--outputs", "out"]
        self.assertIn("'ids' was not given", self.call(*arguments).stderr)
        first = self.output()
        self.assertEqual(set(first.flat), {7, 8, 9})
        np.testing.assert_array_equal(self.output(1), np.ones((1, 64)))
        self.call(*arguments)
        np.testing.assert_array_equal(self.output(), first)

    def test_check_goes_on_after_a_failure(self) -> None:
        twice = np.vstack([X, X]), np.vstack([Y, Y])
        self.case("good", parse(GATE), ([X], [Y]), ([twice[0]], [twice[1]]))
        self.case("value", parse(GATE), ([X], [Y]), ([X], [Y * 1.01]))
        self.case("shape", parse(GATE), ([X], [Y[0]]))
        self.case("type", parse(GATE), ([X], [Y.astype(np.float64)]))
        self.case("partial", parse(GATE), ([X], []))
        self.case("bare", parse(GATE))
        (self.folder / self.case("broken", parse(GATE), ([X], [Y]))).write_text("no model")
        names = ["broken", "value", "shape", "type", "partial", "bare", "good"]
        lines = self.call("check", *names, status=1).stdout.splitlines()
        self.assertEqual(lines[-1], "1 passed, 5 failed, 1 skipped")
        self.assertIn("test_data_set_1, output 'y': 1 of 2 values differ", lines[1])
        (case,) = self.report("check", "value", "--rtol", 0.02, "--devices", "onnxruntime")["cases"]
        self.assertEqual((case["path"], case["status"], case["steps"]), ("value", "passed", 1))
        self.call("check", "good", "absent", status=2)

    def test_check_reads_every_element_type(self) -> None:
        expected = {}
        for name, code in TensorProto.DataType.items():
            if name in ("UNDEFINED", "STRING") or name.startswith("FLOAT6"):
                continue
            dtype = helper.tensor_dtype_to_np_dtype(code)
            signed = name.startswith(("INT", "FLOAT", "BFLOAT", "DOUBLE")) and "E8M0" not in name
            low = 0.5 if "E8M0" in name else -2 if signed else 0
            given, other = np.array([[1, low, 1], [1, low, low]]).astype(dtype)
            port = helper.make_tensor_value_info("x", code, [3])
            model = helper.make_model(helper.make_graph([], "g", [port], [port]))
            self.case(f"{name}_same", model, ([given], [given]))
            self.case(f"{name}_other", model, ([given], [other]))
            expected[f"{name}_same"] = ""
            expected[f"{name}_other"] = f"the worst, at [2], is 1, expected {low}"
        for case in self.report("check", *expected, status=1)["cases"]:
            self.assertEqual(case["message"].partition("; ")[2], expected[case["path"]], case)
            self.assertEqual(case["status"] == "passed", case["path"].endswith("same"), case)

    def test_nan_equals_only_nan(self) -> None:
        model = parse("g (float[2] x) => (float[2] y) { y = Identity(x) }")
        odd = np.array([np.nan, np.inf], np.float32)
        self.case("same", model, ([odd], [odd]))
        self.case("nan", model, ([odd], [np.array([1, np.inf], np.float32)]))
        self.case("inf", model, ([np.array([np.nan, 1], np.float32)], [odd]))
        cases = self.report("check", "same", "nan", "inf", status=1)["cases"]
        self.assertEqual([case["status"] for case in cases], ["passed", "failed", "failed"])

    def test_a_state_lasts_from_one_data_set_to_the_next(self) -> None:
        graph = """g (float[1, 2] x, float[1, 2] sum) => (float[1, 2] y, float[1, 2] next)
            { next = Add(x, sum) y = Neg(next) }"""
        self.case("total", parse(graph), ([X], [-X]), ([X], [-2 * X]))
        self.call("check", "total", "--state", "sum=next")
        self.call("check", "total", "--state", "sum=next", "--stream")

    def test_streams(self) -> None:
        graph = """g (float[1, 2] x, float[1, 2] sum) => (float[1, 2] y, float[1, 2] next)
            { next = Add(x, sum) y = Neg(next) }"""
        sets = [([X], [-X]), ([X], [-2 * X, 2 * X]), ([X], [-3 * X]), ([X, 9 * X], [-10 * X])]
        model = self.case("total", parse(graph), *sets, ([X], [-11 * X]))
        options = ["--state", "sum=next", "--devices", "onnxruntime,onnxruntime", "--threads", 1]
        options += ["--placement", "random:1", "--objective", "throughput", "--no-fallback"]
        self.call("check", "total", "--stream", *options)
        self.case("wrong", parse(graph), ([X], [-X]), ([X], [-X]), ([X], [-3 * X]))
        failed = self.call("check", "wrong", "--stream", *options, status=1)
        self.assertIn("test_data_set_1, output 'y': 2 of 2 values differ", failed.stdout)
        files = ["--inputs", "total/test_data_set_0", "--outputs", "out", "--html", "run.html"]
        self.assertGreater(
            self.report("run", model, *files, "--stream", 7, *options)["inputs_per_s"], 0
        )
        np.testing.assert_array_equal(self.output(), -7 * X)
        self.assertIn("<html", (self.folder / "run.html").read_text())

    def test_a_fallback_is_told_with_its_cause(self) -> None:
        graph = "g (float[2] x, int64[1] i) => (float[1] y) { y = Gather(x, i) }"
        np.save(self.folder / "i.npy", np.array([5]))
        arguments = ["run", self.case("gather", parse(graph)), "--input", "i=i.npy"]
        arguments += ["--devices", "onnxruntime,onnxruntime"]
        self.assertRegex(self.call(*arguments, status=1).stderr, "onnxruntime failed, so .*bounds")
        self.assertNotIn("failed, so", self.call(*arguments, "--no-fallback", status=1).stderr)

    def test_plan_for_described_devices(self) -> None:
        npu, cpu = DEVICES / "npu.json", DEVICES / "cpu.json"
        plan = ["plan", self.case("gate", parse(GATE)), "--devices", f"{npu},{cpu}", "--dim", "n=8"]
        text = self.call(*plan, "--html", "plan.html", "--dot", "plan.dot").stdout
        self.assertIn("not npu: unsupported: does not run Sign", text)
        self.assertIn("does not run Sign", (self.folder / "plan.html").read_text())
        self.assertIn("op0 -> op1", (self.folder / "plan.dot").read_text())
        steps = self.report(*plan, "--pin", "Relu=npu")["steps"]
        self.assertEqual([step["kind"] for step in steps], ["copy", "execute", "copy", "execute"])
        self.assertEqual(steps[1]["device"], str(npu))
        self.assertIn("Sign", self.call(*plan, "--forbid", "1=cpu", status=1).stderr)
        self.assertIn("bytes", self.call(*plan, "--arena-limit", 8, status=1).stderr)

    def test_plan_a_problem(self) -> None:
        link = {"latency_us": 10, "bytes_per_us": 100}
        problem: dict[str, Any] = {
            "devices": [
                {"name": "cpu"},
                {"name": "gpu", "launch_us": 5, "link": link, "watts": 50},
            ],
            "operand_bytes": [1000, 200],
            "inputs": [0],
            "outputs": [1],
            "operations": [{"inputs": [0], "outputs": [1], "cost_us": {"cpu": 99, "gpu": 1.5}}],
        }
        (self.folder / "p.json").write_text(json.dumps(problem))
        self.assertEqual(self.report("plan", "p.json")["estimated_us"], 20 + 5 + 1.5 + 12)
        self.assertEqual(self.report("plan", "p.json", "--objective", "energy")["estimated_us"], 99)
        second = {"inputs": [0], "outputs": [2], "cost_us": {"cpu": 30, "gpu": 9}}
        problem |= {"operand_bytes": [1000, 200, 0], "operations": [*problem["operations"], second]}
        (self.folder / "p.json").write_text(json.dumps(problem))
        self.assertEqual(self.report("plan", "p.json")["period_us"], 47.5)
        self.assertEqual(self.report("plan", "p.json", "--overlap")["latency_us"], 38.5)
        report = self.report("plan", "p.json", "--objective", "throughput")
        self.assertEqual((report["period_us"], report["estimated_us"]), (38.5, 68.5))

    def test_plan_with_little_memory(self) -> None:
        npu: dict[str, Any] = {"name": "npu", "link": {"latency_us": 1, "bytes_per_us": 100}}
        costs = {"cpu": 500, "npu": 1}
        problem = {
            "devices": [npu, {"name": "cpu"}],
            "operand_bytes": [100, 300, 900],
            "inputs": [0],
            "outputs": [2],
            "operations": [{"inputs": [i], "outputs": [i + 1], "cost_us": costs} for i in (0, 1)],
        }

        def plan(*options: str, **memory: object) -> dict[str, Any]:
            devices = [npu | memory, {"name": "cpu"}]
            (self.folder / "p.json").write_text(json.dumps(problem | {"devices": devices}))
            return self.report("plan", "p.json", *options)

        def route(report: dict[str, Any]) -> list[str]:
            return [step.get("to", step["device"]) for step in report["steps"]]

        self.assertEqual(route(plan(arena_capacity_bytes=1200)), ["npu", "npu", "host"])
        self.assertEqual(route(plan(arena_capacity_bytes=1199)), ["npu", "npu", "host", "cpu"])
        self.assertEqual(plan(bank_bytes=[350, 950])["devices"][0]["bank_bytes"], [300, 900])
        self.assertEqual(route(plan("--resident", "0=npu", "--resident", "2=npu")), ["npu"])
        self.assertIn(
            "no input", self.call("plan", "p.json", "--resident", "1=npu", status=2).stderr
        )

    def test_pack(self) -> None:
        (self.folder / "b.csv").write_text("id,lower,upper,size\na,0,2,8\nb,1,3,4\nc,2,4,8\n")
        rows = self.call("pack", "b.csv", "--time-limit", 5).stdout.splitlines()
        self.assertEqual((rows[0], len(rows)), ("id,lower,upper,size,offset", 4))
        self.assertEqual(self.report("pack", "b.csv", "--output", "o.csv")["arena_bytes"], 12)
        self.assertEqual((self.folder / "o.csv").read_text().splitlines(), rows)
        self.assertIn(
            "no packing fits", self.call("pack", "b.csv", "--capacity", 11, status=1).stderr
        )

    def test_bad_input_is_named_on_standard_error(self) -> None:
        model = self.case("gate", parse(GATE))
        np.save(self.folder / "wide.npy", np.zeros((1, 3), np.float32))
        np.save(self.folder / "double.npy", np.zeros((1, 2)))
        (self.folder / "bad.json").write_text("{")
        (self.folder / "bad.csv").write_text("id,lower,upper,size\na,0,1,big\n")
        mistakes = {
            "": "a command is needed",
            "plan absent.onnx": "absent.onnx",
            "plan bad.csv": "not an ONNX model",
            "plan bad.json": "bad.json: it is not JSON",
            "pack bad.csv": "line 2",
            "pack bad.csv --capacity -1": "--capacity",
            "pack gate": "cannot read gate",
            f"plan {model} --devices tpu": "no device is named 'tpu'",
            f"plan {model} --placement best": "--placement takes",
            f"plan {model} --dim m=1": "'m'",
            f"plan {model} --dim n=-1": "--dim n takes",
            f"plan {model} --pin Conv=onednn": "no operation 'Conv'",
            f"plan {model} --html absent/plan.html": "cannot write",
            f"run {model} --devices bad.json": "can only be planned for",
            f"run {model} --repeat 0": "--repeat",
            f"run {model} --input z=wide.npy": "'z'",
            f"run {model} --input x=wide.npy": "input 'x' is f32[n, 2], but is given f32[1, 3]",
            f"run {model} --input x=double.npy": "is given f64",
            "check gate --rtol nan": "--rtol",
        }
        for command, message in mistakes.items():
            with self.subTest(command):
                done = self.call(*command.split(), status=2)
                self.assertIn(message, done.stderr)
                self.assertEqual(done.stdout, "")


if __name__ == "__main__":
    unittest.main()
