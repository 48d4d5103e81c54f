#!/usr/bin/env python
"""Plans problems with `stepgraph plan`, beside two simple rules. See docs/placement.md."""

import argparse
import json
import random
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

PROGRAM = Path(__file__).resolve().parents[1] / "build/examples/cli/stepgraph"

Json = dict[str, Any]
# From the devices that can take an operation, in the file's order, and its cost on each.
Rule = Callable[[list[str], dict[str, float]], str]
RULES: dict[str, Rule] = {
    "priority": lambda able, _: able[-1],
    "fastest": lambda able, costs: min(able, key=costs.__getitem__),
}


def made_up_problem(seed: int) -> Json:
    """A chain with skips, on a host and two accelerators that each lack some kinds of operation."""
    dice = random.Random(seed)
    devices: list[Json] = [{"name": "cpu", "launch_us": 0}]
    for name, launch in (("gpu", 100), ("npu", 400)):
        link = {"latency_us": 20, "bytes_per_us": dice.choice([2000, 8000])}
        devices.append({"name": name, "launch_us": launch, "link": link})
    speeds = [
        {"cpu": 1.0} | {n: dice.uniform(1, 12) for n in ("gpu", "npu") if dice.random() < 0.8}
        for _ in range(8)
    ]
    operations = []
    for k in range(300):
        kind, work = dice.randrange(len(speeds)), dice.lognormvariate(5, 1)
        inputs = [k, k - dice.randint(1, 6)] if k > 6 and dice.random() < 0.3 else [k]
        costs = {name: work / speed for name, speed in speeds[kind].items()}
        operations.append(
            {"name": f"K{kind}", "inputs": inputs, "outputs": [k + 1], "cost_us": costs}
        )
    sizes = [int(dice.lognormvariate(12, 1)) for _ in range(301)]
    ends = {"inputs": [0], "outputs": [300]}
    return {"devices": devices, "operand_bytes": sizes, "operations": operations} | ends


def decided_by(rule: Rule, problem: Json) -> Json:
    """Leaves each operation the one device that the rule picks. The planner forms the steps."""
    room = {d["name"]: d.get("weight_capacity_bytes", float("inf")) for d in problem["devices"]}
    operations = []
    for operation in problem["operations"]:
        costs, weight = operation["cost_us"], operation.get("weight_bytes", 0)
        name = rule([name for name in room if name in costs and weight <= room[name]], costs)
        room[name] -= weight
        operations.append(operation | {"cost_us": {name: costs[name]}})
    return problem | {"operations": operations}


def plan(program: Path, problem: Json, *options: str) -> tuple[Json, float]:
    """Returns the report, and the seconds that the whole process took. It sees no known answer."""
    keys = ("devices", "operand_bytes", "inputs", "outputs", "operations")
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump({key: problem[key] for key in keys}, file)
        file.flush()
        start = time.perf_counter()
        output = subprocess.check_output([program, "plan", file.name, "--json", *options])
    return json.loads(output), time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", help="of PROBLEM.json files")
    parser.add_argument(
        "--scorer",
        type=Path,
        help="a script with price_report(problem, report); by default ../tools/score_placement.py",
    )
    parser.add_argument("--program", type=Path, default=PROGRAM)
    arguments = parser.parse_args()
    scorer = arguments.scorer
    if arguments.folder:
        paths = sorted(arguments.folder.glob("*.json"))
        problems = {path.stem: json.loads(path.read_text()) for path in paths}
        beside = arguments.folder / "../tools/score_placement.py"
        scorer = scorer or (beside if beside.exists() else None)
    else:
        problems = {f"made_up_{seed}": made_up_problem(seed) for seed in range(6)}
    if not problems:
        sys.exit(f"{arguments.folder} has no .json file")
    price_report = runpy.run_path(str(scorer))["price_report"] if scorer else None

    print(f"Priced by {scorer.name if scorer else 'the planner itself'}.", end=" ")
    print("Ratios are to the file's best_known_us, or else to the best of the three.\n")
    print(
        f"{'problem':<26}{'best, us':>10}{'cost':>10}{'priority':>10}{'fastest':>10}{'seconds':>10}"
    )
    rows = []
    for name, problem in problems.items():
        versions = [problem, *(decided_by(rule, problem) for rule in RULES.values())]
        reports, seconds = zip(*(plan(arguments.program, each) for each in versions), strict=True)
        prices = [report["estimated_us"] for report in reports]
        if price_report:
            prices = [price_report(problem, report) for report in reports]
            if abs(prices[0] - reports[0]["estimated_us"]) > 1e-6 * prices[0]:
                sys.exit(
                    f"{name}: estimated at {reports[0]['estimated_us']}, priced at {prices[0]}"
                )
        best = problem.get("best_known_us", min(prices))
        rows.append([*(price / best for price in prices), seconds[0]])
        print(f"{name:<26}{best:>10.0f}" + "".join(f"{x:>10.4f}" for x in rows[-1]), flush=True)
    columns = list(zip(*rows, strict=True))
    print(
        f"{'geometric mean':<36}"
        + "".join(f"{statistics.geometric_mean(c):>10.4f}" for c in columns)
    )
    print(f"{'worst':<36}" + "".join(f"{max(c):>10.4f}" for c in columns))


if __name__ == "__main__":
    main()
