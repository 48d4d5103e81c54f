"""Prints `N passed, N failed, N skipped` for the last test runs in the given build folders.

A Catch2 program counts once for each of its test cases, and any other program counts once.
"""

import argparse
import json
import re
from collections import Counter
from pathlib import Path

OUTCOMES = ("passed", "failed", "skipped")


def catch2_cases(output: str) -> Counter[str]:
    if match := re.search(r"^All tests passed \(.* in (\d+) test case", output, re.MULTILINE):
        return Counter(passed=int(match[1]))
    cases: Counter[str] = Counter()
    if match := re.search(r"^test cases:.*", output, re.MULTILINE):
        for count, outcome in re.findall(r"(\d+) (passed|failed|skipped)(?! as)", match[0]):
            cases[outcome] = int(count)
    return cases


def program_outcomes(result: str, output: str) -> Counter[str]:
    cases = catch2_cases(output)
    if result == "OK":
        return cases or Counter(passed=1)
    if result == "SKIP":
        return cases or Counter(skipped=1)
    # A crash, a time-out or a sanitiser's report fails a program without failing a case.
    cases["failed"] = max(cases["failed"], 1)
    return cases


def folder_outcomes(folder: Path) -> Counter[str]:
    log = folder / "meson-logs" / "testlog.json"
    if not log.exists():  # The tests did not build.
        return Counter(failed=1)
    total: Counter[str] = Counter()
    for line in log.read_text().splitlines():
        run = json.loads(line)
        total += program_outcomes(run["result"], run.get("stdout", ""))
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--passed", type=int, default=0, help="other checks that passed")
    parser.add_argument("--failed", type=int, default=0, help="other checks that failed")
    arguments = parser.parse_args()
    total = Counter(passed=arguments.passed, failed=arguments.failed)
    for folder in arguments.folders:
        total += folder_outcomes(folder)
    print(", ".join(f"{total[outcome]} {outcome}" for outcome in OUTCOMES))


if __name__ == "__main__":
    main()
