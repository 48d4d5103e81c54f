"""Runs the checks of `./dev lint`: all of them, or those named."""

import argparse
import sys
import time
from collections.abc import Callable
from pathlib import Path

from check_docs import check_docs
from check_headers import check_alone, check_layers
from check_tidy import check_tidy
from sources import ROOT, failures_of, project_files


def check_format(_build: Path) -> list[str]:
    return failures_of([["clang-format", "--dry-run", "--Werror", *project_files("*.[ch]pp")]])


def check_python(_build: Path) -> list[str]:
    # A folder of scripts is a module path of its own.
    scripts = [*ROOT.glob("tools/*.py"), *ROOT.glob("packaging/*/*.py"), *project_files("*.py")]
    folders = sorted({script.parent for script in scripts})
    mypy = [["mypy", *(str(s) for s in scripts if s.parent == folder)] for folder in folders]
    errors = failures_of([["ruff", "check"], ["ruff", "format", "--check"]])
    return errors + [text for command in mypy for text in failures_of([command])]


CHECKS: dict[str, Callable[[Path], list[str]]] = {
    "format": check_format,
    "python": check_python,
    "layers": check_layers,
    "headers": check_alone,
    "docs": check_docs,
    "tidy": check_tidy,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a configured build folder")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"one of: {', '.join(CHECKS)}")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in CHECKS]:
        parser.error(f"no check is named {unknown[0]}; choose from {', '.join(CHECKS)}")
    failed = False
    for name in arguments.names or CHECKS:
        start = time.monotonic()
        errors = CHECKS[name](arguments.build.resolve())
        verdict = f"{name}: {'FAILED' if errors else 'ok'} ({time.monotonic() - start:.0f} s)"
        print(*errors, verdict, sep="\n", flush=True)
        failed = failed or bool(errors)
    sys.exit(failed)


if __name__ == "__main__":
    main()
