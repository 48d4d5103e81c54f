"""Runs clang-tidy over every C++ file: the library with its tests, then each other file."""

import json
import shlex
from collections.abc import Iterable
from pathlib import Path

from sources import (
    INCLUDE,
    ROOT,
    clang_flags,
    failures_of,
    headers,
    includes_of,
    precompiled,
    project_files,
)

# What most of the programs include.
COMMON = ["iostream", "stepgraph/stepgraph.hpp"]


def own_flags(entry: dict[str, str]) -> list[str]:
    """The definitions and include folders that a target adds."""
    words = shlex.split(entry["command"])
    folders = [Path(entry["directory"], w[2:]).resolve() for w in words if w.startswith("-I")]
    return [w for w in words if w.startswith("-D")] + [f"-I{folder}" for folder in folders]


def including(names: Iterable[str | Path]) -> str:
    return "".join(f'#include "{name}"\n' for name in names)


def check_tidy(build: Path) -> list[str]:
    units = {
        Path(entry["directory"], entry["file"]).resolve(): own_flags(entry)
        for entry in json.loads((build / "compile_commands.json").read_text())
    }
    # Those at the top hold the library's definitions, which are among its headers.
    units = {unit: flags for unit, flags in units.items() if unit.parent != build}
    members = {
        unit: [(unit.parent / name).resolve() for name in includes_of(unit)]
        for unit in units
        if unit.is_relative_to(build)
    }
    covered = {file for files in members.values() for file in files}
    unbuilt = [file for file in project_files("*.cpp") if file not in covered and file not in units]
    errors = [f"{file} is in no meson.build" for file in unbuilt if file.stem.endswith("_test")]
    units |= {file: [f"-I{ROOT}/tests"] for file in unbuilt if not file.stem.endswith("_fail")}

    # One unit has every header and the joined tests, which instantiate the templates.
    tests = [unit for unit in members if unit.is_relative_to(build / "tests")]
    library = build / "lint" / "library.cpp"
    flags = clang_flags(build)
    # As a system folder, the library is skipped in the others.
    skipping = [*flags, f"-isystem{INCLUDE}"]
    skipping += precompiled(build / "lint" / "common.hpp", including(COMMON), skipping)
    library.write_text(including([*headers(), *(file for unit in tests for file in members[unit])]))
    test_flags = dict.fromkeys(flag for unit in tests for flag in units.pop(unit))

    tidy = ["clang-tidy", "--quiet", f"--config-file={ROOT}/.clang-tidy"]
    header_only = "-USTEPGRAPH_SEPARATE_COMPILATION"
    commands = [[*tidy, str(library), "--", *flags, *test_flags, header_only]]
    commands += [[*tidy, str(unit), "--", *skipping, *own] for unit, own in units.items()]
    return errors + failures_of(commands)
