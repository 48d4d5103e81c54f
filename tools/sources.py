"""What the checks share: the files, the compiler flags, and running commands in parallel."""

import os
import re
import shlex
import subprocess
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
INCLUDE = ROOT / "include"
CORES = len(os.sched_getaffinity(0))

Command = Sequence[str | Path]


def project_files(pattern: str) -> list[Path]:
    folders = ["include", "tests", "examples", "bench"]
    return sorted(file for folder in folders for file in (ROOT / folder).rglob(pattern))


def headers() -> list[str]:
    """The library's headers, as an `#include` names them."""
    return sorted(str(file.relative_to(INCLUDE)) for file in INCLUDE.rglob("*.hpp"))


def includes_of(file: Path) -> list[str]:
    return re.findall(r'^\s*#\s*include\s*[<"](.+?)[>"]', file.read_text(), re.MULTILINE)


def clang_flags(build: Path) -> list[str]:
    """Flags with which Clang compiles the core and every optional part that `build` found. A
    header's definitions are then parsed only where they are asked for."""
    packages = build / "meson-uninstalled"
    names = [file.stem for file in packages.glob("*.pc")]
    flags = subprocess.check_output(
        ["pkg-config", "--cflags", *names],
        env=os.environ | {"PKG_CONFIG_PATH": str(packages)},
        text=True,
    )
    system = [re.sub("^-I", "-isystem", flag) for flag in shlex.split(flags)]
    own = ["-std=c++20", "-fconstexpr-steps=2147483647", "-DSTEPGRAPH_SEPARATE_COMPILATION"]
    return [*own, f"-I{INCLUDE}", *system]


def precompiled(header: Path, text: str, flags: list[str]) -> list[str]:
    """Writes and precompiles a header, and returns the flags that include it."""
    header.parent.mkdir(parents=True, exist_ok=True)
    header.write_text(text)
    output = f"{header}.pch"
    command = ["clang++", "-c", "-fpch-instantiate-templates", *flags, str(header), "-o", output]
    subprocess.run(command, check=True)
    return ["-include-pch", output]


def failure_of(command: Command) -> list[str]:
    """Runs a command, and returns what it printed if it failed."""
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    if done.returncode == 0:
        return []
    return [(done.stdout + done.stderr).strip() or f"{command[0]}: status {done.returncode}"]


def failures_of(commands: Iterable[Command]) -> list[str]:
    with ThreadPoolExecutor(CORES) as pool:
        return [text for failure in pool.map(failure_of, commands) for text in failure]
