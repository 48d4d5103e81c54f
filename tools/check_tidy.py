"""Runs clang-tidy over the build's own translation units, and one more with every header."""

import json
import shlex
from pathlib import Path

from sources import INCLUDE, ROOT, clang_flags, failures_of, headers, includes_of, project_files


def own_flags(entry: dict[str, str]) -> list[str]:
    """The definitions and include folders that a target adds."""
    words = shlex.split(entry["command"])
    folders = [Path(entry["directory"], w[2:]).resolve() for w in words if w.startswith("-I")]
    return [w for w in words if w.startswith("-D")] + [f"-I{folder}" for folder in folders]


def check_tidy(build: Path) -> list[str]:
    every_header = build / "lint" / "every_header.cpp"
    every_header.parent.mkdir(exist_ok=True)
    every_header.write_text("".join(f'#include "{header}"\n' for header in headers()))

    units = {
        Path(entry["directory"], entry["file"]).resolve(): own_flags(entry)
        for entry in json.loads((build / "compile_commands.json").read_text())
    }
    # Those at the top hold the library's definitions, which every_header has too.
    units = {unit: flags for unit, flags in units.items() if unit.parent != build}
    joined = {unit for unit in units if unit.is_relative_to(build)}
    covered = {(unit.parent / name).resolve() for unit in joined for name in includes_of(unit)}
    unbuilt = [file for file in project_files("*.cpp") if file not in covered and file not in units]
    errors = [f"{file} is in no meson.build" for file in unbuilt if file.stem.endswith("_test")]
    units |= {file: [f"-I{ROOT}/tests"] for file in unbuilt if not file.stem.endswith("_fail")}
    joined.add(every_header)
    units[every_header] = []

    tidy = ["clang-tidy", "--quiet", f"--config-file={ROOT}/.clang-tidy"]
    flags = clang_flags(build)
    commands = []
    for unit in sorted(units, key=lambda unit: unit not in joined):  # The long ones first.
        # The joined units check the library; as a system folder, the others skip it.
        library = [] if unit in joined else [f"-isystem{INCLUDE}"]
        commands.append([*tidy, str(unit), "--", *flags, *library, *units[unit]])
    return errors + failures_of(commands)
