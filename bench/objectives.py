#!/usr/bin/env python
"""Plans problems for their latency, period and sum with `stepgraph plan`. See docs/placement.md."""

import argparse
import json
import math
import random
import runpy
import statistics
import sys
from collections import defaultdict
from pathlib import Path

from placement import PROGRAM, Json, made_up_problem, plan

OPTIONS = {"latency": ["--overlap"], "period": ["--objective", "throughput"], "sum": []}
MEMBERS = {"latency": "latency_us", "period": "period_us", "sum": "estimated_us"}


def side_by_side(first: Json, second: Json) -> Json:
    """Two graphs on the devices of the first."""
    shift = len(first["operand_bytes"])

    def shifted(item: Json) -> Json:
        return item | {side: [k + shift for k in item[side]] for side in ("inputs", "outputs")}

    second = shifted(second) | {"operations": [shifted(each) for each in second["operations"]]}
    joined = ("operand_bytes", "inputs", "outputs", "operations")
    return first | {key: first[key] + second[key] for key in joined}


def made_up_problems() -> dict[str, tuple[Json, list[str]]]:
    """Each with the prices to plan it for."""
    problems = {}
    for seed in range(0, 4, 2):
        pair = side_by_side(made_up_problem(seed), made_up_problem(seed + 1))
        problems[f"pair_{seed}"] = pair, ["latency", "period"]
        tight, dice = made_up_problem(seed), random.Random(seed)
        for operation in tight["operations"]:
            operation["weight_bytes"] = int(dice.lognormvariate(12, 1.5))
        total = sum(operation["weight_bytes"] for operation in tight["operations"])
        for device in tight["devices"][1:]:
            device["weight_capacity_bytes"] = total // 5
        problems[f"tight_{seed}"] = tight, ["sum"]
        small = made_up_problem(seed)
        for device in small["devices"][1:]:
            device["arena_capacity_bytes"] = max(small["operand_bytes"])
        problems[f"small_arena_{seed}"] = small, ["sum"]
    return problems


def read_problems(paths: list[Path]) -> dict[str, tuple[Json, list[str]]]:
    """Each is planned for the prices in its `best_known`, or else for all three."""
    problems = {}
    for path in paths:
        for file in sorted(path.glob("*.json")) if path.is_dir() else [path]:
            problem = json.loads(file.read_text())
            known = [key.removesuffix("_us") for key in problem.get("best_known", OPTIONS)]
            problems[file.stem] = problem, known
    return problems


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", type=Path, nargs="*", help="PROBLEM.json files, or their folders")
    parser.add_argument("--scorer", type=Path, help="a script with price(problem, steps)")
    parser.add_argument("--program", type=Path, default=PROGRAM)
    arguments = parser.parse_args()
    problems = read_problems(arguments.paths) if arguments.paths else made_up_problems()
    price = runpy.run_path(str(arguments.scorer))["price"] if arguments.scorer else None

    print("Ratios are of the plan's price to the best known, the bound and the default plan's.\n")
    titles = ("for", "us", "best known", "bound", "default", "steps", "seconds")
    print(f"{'problem':<36}" + "".join(f"{title:>11}" for title in titles))
    rows = defaultdict(list)
    for name, (problem, goals) in problems.items():
        default = plan(arguments.program, problem)
        for goal in goals:
            options = OPTIONS[goal]
            report, seconds = plan(arguments.program, problem, *options) if options else default
            for measure, priced in (price(problem, report["steps"]) if price else {}).items():
                if not math.isclose(estimated := report[MEMBERS[measure]], priced, rel_tol=1e-6):
                    sys.exit(f"{name}: its {measure} is estimated at {estimated}, but is {priced}")
            for given, used in zip(problem["devices"], report["devices"], strict=True):
                if used["arena_bytes"] > given.get("arena_capacity_bytes", math.inf):
                    sys.exit(f"{name}: the arena on {given['name']} is over its capacity")
            found = report[MEMBERS[goal]]
            best = problem.get("best_known", {}).get(f"{goal}_us")
            others = (best, report["lower_bound"], default[0][MEMBERS[goal]])
            ratios = [found / other if other else math.nan for other in others]
            rows[goal].append([*ratios, len(report["steps"]), seconds])
            print(f"{name:<36}{goal:>11}{found:>11.0f}{cells(rows[goal][-1])}", flush=True)
    for goal, table in rows.items():
        for title, summary in (("geometric mean", statistics.geometric_mean), ("worst", max)):
            columns = zip(*table, strict=True)
            figures = [math.nan if any(map(math.isnan, c)) else summary(c) for c in columns]
            print(f"{title:<36}{goal:>11}{'':>11}{cells(figures)}")


def cells(row: list[float]) -> str:
    pairs = zip(row, (4, 4, 4, 0, 2), strict=True)
    return "".join(f"{'-':>11}" if math.isnan(x) else f"{x:>11.{digits}f}" for x, digits in pairs)


if __name__ == "__main__":
    main()
