"""`stepgraph bake`, and `stepgraph plan` of a .tflite file. The program's path is in STEPGRAPH."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

from tflite_writer import Writer


class Command(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        writer = Writer(0)
        model = writer.finish(writer.dense(writer.softmax(writer.input(1, 100)), 10))
        (self.folder / "m.tflite").write_bytes(model)
        (self.folder / "cut.tflite").write_bytes(model[:200])

    def call(self, arguments: str, status: int = 0) -> str:
        command = [os.environ["STEPGRAPH"], *arguments.split()]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, status, done.stderr)
        return done.stderr if status else done.stdout

    def test_the_options_shape_the_arena(self) -> None:
        def banks(options: str) -> list[int]:
            report = json.loads(self.call(f"bake m.tflite --output m.hpp --json {options}"))
            return list(report["bank_bytes"])

        self.assertEqual(banks(""), [209])
        self.assertEqual(banks("--overwrite-input"), [109])
        self.assertEqual(banks("--overwrite-input --bank 10 --name Mine"), [10, 100])
        self.assertIn("struct Mine {", (self.folder / "m.hpp").read_text())
        self.assertIn("t0: i8[1, 100], scale", self.call("bake m.tflite --output m.hpp"))

    def test_plan_lists_the_operators(self) -> None:
        (step,) = json.loads(self.call("plan m.tflite --json"))["steps"]
        self.assertEqual((step["device"], step["operations"]), ("int8", [0, 1]))

    def test_mistakes(self) -> None:
        for arguments, status, words in (
            ("bake cut.tflite --output m.hpp", 2, "cut short"),
            ("plan cut.tflite", 2, "cut short"),
            ("plan m.tflite --devices onednn", 2, "takes none of"),
            ("bake m.tflite --output m.tflite", 2, "would overwrite"),
            ("bake m.tflite --output m.hpp --name 3d", 2, "no C++ identifier"),
            ("bake m.tflite --output m.hpp --arena-limit 150", 1, "150"),
        ):
            self.assertIn(words, self.call(arguments, status))
        self.assertFalse((self.folder / "m.hpp").exists())


if __name__ == "__main__":
    unittest.main()
