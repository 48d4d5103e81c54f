"""Checks what the library's headers include, and that each compiles alone."""

import re
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from graphlib import TopologicalSorter
from pathlib import Path

from sources import CORES, INCLUDE, clang_flags, failure_of, headers, includes_of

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
# Isolated devices are for Linux alone, so their transport makes its own calls.
CALLS_THE_SYSTEM = re.compile(r"stepgraph/(host/os/.*|remote/(\w+_channel|mailbox|serve)\.hpp)")
EXTENSIONS = "stepgraph/core/compiler.hpp"
EXTENSION = re.compile(
    r"__builtin_|__attribute__|__asm|\basm[ (]+volatile|gnu::|__int128|__PRETTY_"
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
        elif OPERATING_SYSTEM.fullmatch(name) and not CALLS_THE_SYSTEM.fullmatch(header):
            yield f"includes {name}, but must call the system through host/os.hpp"
    # <chrono> is allowed, for its durations.
    code = re.sub("//.*", "", (INCLUDE / header).read_text())
    if layer in PORTABLE_LAYERS and re.search(r"\b(steady|system|high_resolution)_clock\b", code):
        yield "uses a clock, but must build without an operating system"
    if header != EXTENSIONS and (extension := EXTENSION.search(code)):
        yield f"uses {extension[0]}, which needs a guard in {EXTENSIONS}"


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


def parsing_cost(name: str) -> int:
    """Roughly, for one that has been included."""
    if name.startswith("stepgraph/"):
        return 1
    return 3 if CORE_PACKAGES.fullmatch(name) or OPERATING_SYSTEM.fullmatch(name) else 60


def check_alone(build: Path) -> list[str]:
    """Each header is precompiled on top of the largest one that it includes anyway, so it sees
    nothing that it did not ask for, and only what it adds is parsed."""
    scratch = build / "lint" / "headers"
    scratch.mkdir(parents=True, exist_ok=True)
    reached, flags = reach(), clang_flags(build)
    size = {header: sum(map(parsing_cost, names)) for header, names in reached.items()}
    stem = {header: scratch / header.replace("/", "-") for header in reached}
    jobs: dict[str, Future[list[str]]] = {}

    def check(header: str) -> list[str]:
        base = max(sorted(reached[header] & reached.keys()), key=size.__getitem__, default=None)
        if base and (errors := jobs[base].result()):
            return errors
        stem[header].write_text(f'#include "{header}"\n')
        on_base = ["-include-pch", f"{stem[base]}.pch"] if base else []
        output = ["-o", f"{stem[header]}.pch"]
        return failure_of(["clang++", "-c", *flags, *on_base, stem[header], *output])

    with ThreadPoolExecutor(CORES) as pool:
        for header in reached:  # A base has started before any header that waits for it.
            jobs[header] = pool.submit(check, header)
    for file in scratch.glob("*.pch"):
        file.unlink()
    return list(dict.fromkeys(text for job in jobs.values() for text in job.result()))
