"""The devices `ort:PROVIDER`, with the WebGPU plugin that ./dev installs."""

import os
import sys
import unittest

from program import Program, X, parse

MIXED = "g (float[1, 2] x) => (float[1, 2] y) { r = Relu(x) s = Softsign(r) y = Add(r, s) }"
NO_DRIVER = "export VK_ICD_FILENAMES=/none VK_DRIVER_FILES=/none"
PRIORITY = ["--placement", "priority", "--threads", "1"]
WEBGPU = ["--devices", "ort:webgpu,onnxruntime"]


class Providers(Program):
    def setUp(self) -> None:
        super().setUp()
        r = X.clip(0)
        self.model = self.case("mixed", parse(MIXED), ([X], [r + r / (1 + r)]))

    def test_listing(self) -> None:
        listed = {each["name"]: each for each in self.report("devices")["devices"]}
        self.assertTrue(listed["ort:webgpu"]["own_memory"], listed["ort:webgpu"])
        self.assertIn("no plugin", listed["ort:qnn"]["reason"])

    def test_beside_opencl(self) -> None:
        # Their drivers have different LLVMs, and the adapter uses its own only with an empty cache.
        cold = "export MESA_SHADER_CACHE_DIR=$PWD/"
        listed = {each["name"]: each for each in self.report("devices")["devices"]}
        self.assertIn("ort:webgpu", self.call("devices", shell=cold + "first").stdout)
        if not listed["opencl"]["available"]:
            self.skipTest("there is no OpenCL device")
        both = self.call("devices", "--devices", "opencl,ort:webgpu", shell=cold + "second").stdout
        self.assertLess(both.index("opencl"), both.index("ort:webgpu"))

    def test_placement(self) -> None:
        for name in ("ort:webgpu", "isolated:ort:webgpu:preferredLayout=NCHW"):
            options = ["--devices", f"{name},onnxruntime", "--no-fallback", *PRIORITY]
            self.assertGreaterEqual(self.report("check", "mixed", *options)["cases"][0]["steps"], 3)
        self.assertIn("declined", self.call("plan", self.model, *WEBGPU, *PRIORITY).stdout)

    def test_software_is_never_chosen_by_cost(self) -> None:
        model = self.case("big", parse("g (float[900, 900] x) => (float[] y) { y = MatMul(x, x) }"))
        device = self.report("plan", model, *WEBGPU)["devices"][0]
        self.assertEqual(device["operations"] == 0, "in software" in device["version"])

    def test_no_driver(self) -> None:
        run = ["run", self.model, *WEBGPU, *PRIORITY]
        self.assertIn("driver", self.call(*run, "--no-fallback", shell=NO_DRIVER, status=1).stderr)
        self.assertIn("driver", self.call(*run, shell=NO_DRIVER).stderr)

    def test_cache(self) -> None:
        def hits(device: str) -> object:
            options = ["--devices", f"{device},onnxruntime", "--cache", "kept", *PRIORITY]
            return self.report("plan", self.model, *options)["cache_hit"]

        self.assertFalse(hits("ort:webgpu"))
        # The provider's answer is a byte for each operation, and a hash.
        self.assertIn(3 + 16, [file.stat().st_size for file in (self.folder / "kept").iterdir()])
        self.assertTrue(hits("ort:webgpu"))
        self.assertFalse(hits("ort:webgpu:preferredLayout=NCHW"))

    def test_bad_input(self) -> None:
        for option, value, words in [
            ("--devices", "ort:", "a provider is ort:NAME"),
            ("--devices", "ort:nothing", "not built into"),
            ("--devices", "ort:webgpu:fast", "KEY=VALUE"),
            ("--devices", "ort:webgpu:hardware=99", "no hardware 99"),
            ("--devices", "ort:absent.so", "there is no plugin"),
            ("--devices", f"ort:{self.model}", "cannot use the plugin"),
            ("--ort-library", self.model, "as ONNX Runtime"),
            ("--ort-library", os.environ["OLD_LIBRARY"], "its version is 1.17.3"),
        ]:
            self.assertIn(words, self.call("plan", self.model, option, value, status=2).stderr)


if __name__ == "__main__":
    if "STEPGRAPH_ORT_PLUGINS" not in os.environ:
        print("WebGPU is not set up: run this by ./dev test")
        sys.exit(77)
    unittest.main()
