"""What `./dev firmware` runs: a small model with every operator, baked, and run in QEMU."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from tflite_writer import Writer, differences, reference

SCRIPT = Path(__file__).resolve().parents[2] / "tools/firmware.py"


class Firmware(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)
        writer = Writer(1)
        x = writer.conv(writer.input(1, 24, 24, 3), 8, (3, 3), activation=1)
        x = writer.conv(x, 8, (3, 3), depthwise=True)
        x = writer.pool(writer.add(x, writer.input(8)), "MAX", (2, 2), (2, 2))
        mean = writer.reshape(writer.pool(x, "AVERAGE", (3, 3), (3, 3)), [1, 128])
        writer.graph.tensors[0].name = '"\n#error */ ??/ \\'
        self.model = writer.finish(mean, writer.softmax(writer.dense(mean, 10), 0.05))
        self.given = writer.seeded_input()
        (self.folder / "a model.tflite").write_bytes(self.model)

    def call(self, given: bytes, output: str = "out") -> subprocess.CompletedProcess[str]:
        (self.folder / "in").write_bytes(given)
        command = [sys.executable, str(SCRIPT), "a model.tflite", "--input", "in", "--json"]
        command += ["--output", output, "--build", os.environ["STEPGRAPH_BUILD"]]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)

    def test_it_runs_in_less_than_its_largest_layer_takes_apart(self) -> None:
        done = self.call(self.given)
        self.assertEqual(done.returncode, 0, done.stderr)
        output = (self.folder / "out").read_bytes()
        self.assertLessEqual(max(differences(output, reference(self.model, self.given))), 1)
        report = json.loads(done.stdout)
        self.assertTrue(Path(report["elf"]).is_file())
        self.assertTrue(24 * 24 * 8 < report["arena_bytes"] < 24 * 24 * 9, report)
        self.assertTrue(0 < report["ram_bytes"] - report["arena_bytes"] < 400, report)
        self.assertTrue(256 < report["stack_bytes"] <= 2048, report)

    def test_it_refuses_a_wrong_input_or_output(self) -> None:
        for done, words in (
            (self.call(self.given[1:]), "takes 1736 bytes"),
            (self.call(self.given, output="in"), "would overwrite"),
        ):
            self.assertEqual(done.returncode, 2)
            self.assertIn(words, done.stderr)


if __name__ == "__main__":
    if not (shutil.which("arm-none-eabi-g++") and shutil.which("qemu-system-arm")):
        print("skipped: it needs the packages that ./dev firmware installs")
        sys.exit(77)
    unittest.main()
