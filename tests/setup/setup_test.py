"""What ./dev does to the folders that it finds, in a scratch checkout with mock tools."""

import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]

# MOCK_CONDA and MOCK_MESON hold a command to run half-way.
MOCKS = {
    "micromamba": """
        action=$2
        while [ "$1" != --prefix ]; do shift; done
        case $2 in *-providers) exec mkdir -p "$2/conda-meta" ;; esac
        echo "conda $action" >>"$MOCK_LOG"
        if [ "$action" = create ] && [ -e "$2" ]; then exit 1; fi
        mkdir -p "$2/conda-meta"
        eval "${MOCK_CONDA:-}"
        mkdir -p "$2/bin"
    """,
    "meson": """
        mode=setup
        if [ "$2" = --reconfigure ]; then mode=reconfigure; shift; fi
        echo "meson $mode" >>"$MOCK_LOG"
        if [ $mode = setup ] && [ -e "$2/meson-private" ]; then exit 1; fi
        mkdir -p "$2/meson-private"
        eval "${MOCK_MESON:-}"
        touch "$2/build.ninja"
    """,
    "ninja": "",
    "dpkg-query": "echo install ok installed",
}
FRESH = ["conda create", "meson setup"]


class SetUp(unittest.TestCase):
    def setUp(self) -> None:
        self.scratch = Path(tempfile.mkdtemp()).resolve()
        self.addCleanup(shutil.rmtree, self.scratch)
        self.root = self.scratch / "a checkout"
        for name in ("dev", "tools/setup.sh", "tools/providers.yml", ".ci/run", "environment.yml"):
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(SOURCE / name, self.root / name)
        for name, script in MOCKS.items():
            self.write(f"../mocks/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)

    def write(self, name: str, text: str = "the user's") -> Path:
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def call(self, command: str = "dev build", **variables: str) -> tuple[int, str, list[str]]:
        """Returns the exit status, the message, and the calls of the mocks."""
        log = self.write("../log", "")
        path = f"{self.scratch / 'mocks'}:{os.environ['PATH']}"
        done = subprocess.run(
            ["bash", *command.split()],
            cwd=self.root,
            env={"PATH": path, "MOCK_LOG": str(log), **variables},
            capture_output=True,
            text=True,
            start_new_session=True,  # A mock may signal its whole process group.
            check=False,
        )
        return done.returncode, done.stderr, log.read_text().splitlines()

    def build(self) -> list[str]:
        status, message, calls = self.call()
        self.assertEqual(status, 0, message)
        return calls

    def assert_refused(self, name: str, command: str = "dev build") -> None:
        """Then removes it."""
        path = self.root / name

        def content() -> dict[Path, bytes]:
            found = [path, *path.resolve().rglob("*")]
            return {file: file.read_bytes() if file.is_file() else b"" for file in found}

        before = content()
        status, message, _ = self.call(command)
        self.assertEqual(status, 2, message)
        self.assertIn(f"did not make {name}", message)
        self.assertEqual(content(), before)
        if path.is_symlink() or path.is_file():
            path.unlink()
        else:
            shutil.rmtree(path)

    def test_makes_then_reuses_then_updates(self) -> None:
        (self.root / ".env").mkdir()
        (self.root / "build").mkdir()
        self.assertEqual(self.build(), FRESH)
        self.assertEqual(self.build(), ["meson reconfigure"])
        notes, history = self.write("build/notes.txt"), self.write("build/.ninja_log")
        self.write("environment.yml", "name: changed")
        self.assertEqual(self.build(), ["conda update", "meson setup"])
        self.assertEqual((notes.exists(), history.exists()), (True, False))

    def test_leaves_the_users_files_and_folders(self) -> None:
        for file in (".env", ".env/pyvenv.cfg", ".env/conda-meta/history", "build", "build/.note"):
            with self.subTest(file):
                self.write(file)
                self.assert_refused(file.split("/")[0])
        self.write("build/meson-private/coredata.dat")
        self.assert_refused("build")
        self.write("build-asan/meson-logs/testlog.json")
        self.assert_refused("build-asan", ".ci/run asan")
        self.write(".env-bench/pyvenv.cfg")
        self.write("bench/script.py")
        self.write("bench/environment.yml")
        self.assert_refused(".env-bench", "dev bench script")

    def test_leaves_links(self) -> None:
        self.write("../other/.made-from", "/another/checkout/.env")
        self.write("../other/.made-with", "other tools")
        for name in (".env", "build"):
            for target in ("other", "missing"):
                (self.root / name).symlink_to(self.scratch / target)
                self.assert_refused(name)

    def test_knows_its_folders_by_their_stamps_after_a_move(self) -> None:
        self.write(".env/.made-from", f"{self.root}/.env\nname: stepgraph\n")
        self.write(".env/conda-meta/stale")
        self.write("build/.made-with", f"meson g++ 1 2 {self.root}/environment.yml\n")
        self.write("build/meson-private/coredata.dat")
        self.write("build/models/model.onnx")
        self.root = self.root.rename(self.scratch / "moved")
        self.assertEqual(self.build(), FRESH)
        self.assertFalse((self.root / ".env/conda-meta/stale").exists())

    def test_recovers_from_an_interruption(self) -> None:
        for mock, calls in (("MOCK_CONDA", FRESH), ("MOCK_MESON", ["meson setup"])):
            for ending in ("exit 1", "kill -TERM 0", "kill -KILL 0"):
                with self.subTest(mock=mock, ending=ending):
                    self.assertNotEqual(self.call("dev build", **{mock: ending})[0], 0)
                    self.assertEqual(self.build(), calls)
                    shutil.rmtree(self.root / ".env")
                    shutil.rmtree(self.root / "build")

    def test_an_interruption_gives_no_claim_on_what_comes_later(self) -> None:
        for ending, file in (("exit 1", "conda-meta/history"), ("kill -KILL 0", "pyvenv.cfg")):
            self.call(MOCK_CONDA=ending)
            shutil.rmtree(self.root / ".env")
            self.write(f".env/{file}")
            self.assert_refused(".env")


if __name__ == "__main__":
    unittest.main()
