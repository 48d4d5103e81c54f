"""Compiles the C++ in README.md and docs/, by the rules in docs/contributing.md."""

import re
from pathlib import Path

from sources import ROOT, clang_flags, failures_of, precompiled

BLOCK = re.compile(
    r"^ *(?:```|<!-- )(?:cpp|c\+\+)(?P<kind>[^\n]*)\n(?P<code>.*?)^ *(?:```|-->)",
    re.MULTILINE | re.DOTALL,
)
INCLUDE_LINE = re.compile(r"^ *#include.*$", re.MULTILINE)
PRELUDE = """\
#include <iostream>
#include "stepgraph/stepgraph.hpp"
namespace sg = stepgraph;
using namespace std::literals;
"""


def code_lines(text: str) -> str:
    return "\n".join(line.strip() for line in text.splitlines() if line.strip())


def is_excerpt(code: str, file: Path) -> bool:
    rest = code_lines(file.read_text()) if file.is_file() else ""
    for piece in filter(None, map(code_lines, code.split("// ..."))):
        _, found, rest = rest.partition(piece)
        if not found:
            return False
    return True


def program_of(page: Path, errors: list[str]) -> str | None:
    text = page.read_text()
    includes: list[str] = []
    parts = {"": "", "body": ""}
    for block in BLOCK.finditer(text):
        kind, code = block["kind"].strip(), block["code"]
        line = text.count("\n", 0, block.start("code")) + 1
        if kind in parts:
            includes += INCLUDE_LINE.findall(code)
            parts[kind] += f'#line {line} "{page}"\n{INCLUDE_LINE.sub("", code)}'
        elif not kind.startswith("from="):
            errors.append(f"{page}:{line}: a block is `cpp`, `cpp body` or `cpp from=PATH`")
        elif not is_excerpt(code, ROOT / kind.removeprefix("from=")):
            errors.append(f"{page}:{line}: these lines are not in {kind.removeprefix('from=')}")
    if not any(parts.values()):
        return None
    return "\n".join([*includes, parts[""], "void page_body() {", parts["body"], "}\n"])


def check_docs(build: Path) -> list[str]:
    scratch = build / "lint" / "docs"
    scratch.mkdir(parents=True, exist_ok=True)
    errors: list[str] = []
    files = []
    pages = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), *ROOT.glob("examples/*.md")]
    for index, page in enumerate(pages):
        if program := program_of(page, errors):
            files.append(scratch / f"{index}_{page.stem}.cpp")
            files[-1].write_text(program)
    flags = ["-Werror=unused-result", *clang_flags(build)]
    prelude = precompiled(scratch / "prelude.hpp", PRELUDE, flags)
    command = ["clang++", "-fsyntax-only", *flags, *prelude]
    return errors + failures_of([*command, str(file)] for file in files)
