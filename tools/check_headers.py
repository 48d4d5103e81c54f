"""Checks what the library's headers include, and that each compiles alone."""

import re
from collections import defaultdict
from collections.abc import Iterator
from graphlib import TopologicalSorter
from pathlib import Path

from sources import INCLUDE, clang_flags, failures_of, headers, includes_of

PORTABLE_LAYERS = ["core", "model", "solve", "schedule", "device", "static"]
LAYERS = [
    *PORTABLE_LAYERS,
    "host",
    "run",
    "compile",
    "tune",
    "report",
    "remote",
    "tflite",
    "onnx",
    "backends",
    "testing",
    "implementation",
]
UMBRELLA = "stepgraph/stepgraph.hpp"
IMPLEMENTATION = "stepgraph/implementation.hpp"

CORE_PACKAGES = re.compile(r"stepgraph/.*|boost/container/.*|range/v3/.*|\w+")
OPERATING_SYSTEM = re.compile(
    r"(sys|linux)/.*|(cpuid|dlfcn|fcntl|io|poll|pthread|sched|signal|spawn|unistd|windows)\.h"
)
HOSTED = re.compile(
    r"thread|future|stop_token|mutex|shared_mutex|condition_variable|semaphore|latch|barrier"
    r"|ctime|csignal|cstdio|filesystem|fstream|iostream|print"
)


def reach() -> dict[str, set[str]]:
    """All that each header includes, directly or not. A header comes after those it includes."""
    direct = {header: includes_of(INCLUDE / header) for header in headers()}
    for header, names in direct.items():
        # A header and its definitions include each other.
        own = f"{Path(header).parent}/impl/{Path(header).name}"
        direct[header] = [name for name in names if name != own]
    reached: dict[str, set[str]] = {}
    for header in TopologicalSorter(direct).static_order():
        if header in direct:
            reached[header] = set(direct[header]).union(
                *(reached.get(h, ()) for h in direct[header])
            )
    return reached


def with_definitions(header: str) -> set[str]:
    """All that a header includes when nothing is compiled separately."""
    found, pending = set(), [header]
    while pending:
        for name in includes_of(INCLUDE / pending.pop()):
            if name not in found and name.startswith("stepgraph/"):
                pending.append(name)
            found.add(name)
    return found


def layer_errors(header: str) -> Iterator[str]:
    layer = header.split("/")[1]
    if layer not in LAYERS:
        yield f"is in none of the folders {', '.join(LAYERS)}"
        return
    allowed = LAYERS[: LAYERS.index(layer) + 1]
    for name in includes_of(INCLUDE / header):
        if name.startswith("stepgraph/") and name.split("/")[1] not in allowed:
            yield f"includes {name}, which is not in {layer}/ or a folder before it"
        elif ".." in name or (INCLUDE / header).parent.joinpath(name).is_file():
            yield f"includes {name} by a relative path"
        elif layer in PORTABLE_LAYERS and (
            HOSTED.fullmatch(name) or not CORE_PACKAGES.fullmatch(name)
        ):
            yield f"includes {name}, but must build without an operating system"
    # <chrono> is allowed, for its durations.
    code = re.sub("//.*", "", (INCLUDE / header).read_text())
    if layer in PORTABLE_LAYERS and re.search(r"\b(steady|system|high_resolution)_clock\b", code):
        yield "uses a clock, but must build without an operating system"


def check_layers(_build: Path) -> list[str]:
    errors = [
        f"{h} {error}"
        for h in headers()
        if h not in (UMBRELLA, IMPLEMENTATION)
        for error in layer_errors(h)
    ]
    return errors + [
        f"{UMBRELLA} reaches {name}, which is not Boost.Container, range-v3 or the system's"
        for name in sorted(with_definitions(UMBRELLA))
        if not CORE_PACKAGES.fullmatch(name) and not OPERATING_SYSTEM.fullmatch(name)
    ]


def check_alone(build: Path) -> list[str]:
    """Each header is precompiled on top of the largest one that it includes anyway, so it sees
    nothing that it did not ask for, and only what it adds is parsed."""
    scratch = build / "lint" / "headers"
    scratch.mkdir(parents=True, exist_ok=True)
    reached, flags = reach(), clang_flags(build)
    stem = {header: scratch / header.replace("/", "-") for header in reached}
    depth: dict[str | None, int] = {None: 0}
    rounds = defaultdict(list)
    for header, names in reached.items():
        base = max(sorted(names & reached.keys()), key=lambda h: len(reached[h]), default=None)
        depth[header] = depth[base] + 1
        stem[header].write_text(f'#include "{header}"\n')
        command = [
            "clang++",
            "-c",
            *flags,
            *(["-include-pch", f"{stem[base]}.pch"] if base else []),
        ]
        rounds[depth[header]].append([*command, str(stem[header]), "-o", f"{stem[header]}.pch"])
    errors: list[str] = []
    for _, commands in sorted(rounds.items()):
        errors = errors or failures_of(commands)
    for file in scratch.glob("*.pch"):
        file.unlink()
    return errors
