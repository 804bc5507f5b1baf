"""Runs benchmarks, and prints medians, spread, ratios and targets. scripts/bench starts this."""

import argparse
import importlib
import json
import os
import platform
import signal
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from harness import Bench, Failure, Row, Table, Target

SPEED = "speed"


@dataclass
class Result:
    name: str
    bench: Bench
    failure: str | None
    seconds: float


def available() -> dict[str, ModuleType]:
    files = sorted(Path(__file__).parent.glob("bench_*.py"))
    return {file.stem.removeprefix("bench_"): importlib.import_module(file.stem) for file in files}


def machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    model = models[0] if models else platform.machine()
    return f"{len(os.sched_getaffinity(0))} cores of {model}, Linux {platform.release()}"


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def format_row(table: Table, row: Row) -> str:
    if not row.samples:
        return f"not run: {row.not_run}"
    ratio = table.ratio(row.variant)
    spread = (min(row.samples), *row.quartiles, max(row.samples))
    cells = [figure(value) for value in (row.median, *spread)]
    cells += [str(len(row.samples)), "-" if ratio is None else figure(ratio)]
    return "".join(f"{cell:>9}" for cell in cells)


def print_table(table: Table) -> None:
    width = max((len(row.variant) for row in table.rows), default=0) + 2
    names = ("median", "min", "25%", "75%", "max", "runs", "ratio")
    heads = "".join(f"{name:>9}" for name in names)
    print(f"\n{table.title} ({table.unit})\n  {'':{width}}{heads}")
    for row in table.rows:
        print(f"  {row.variant:{width}}{format_row(table, row)}", flush=True)


def table_as_json(table: Table) -> dict[str, object]:
    rows = [
        {
            "variant": row.variant,
            "not_run": row.not_run,
            "median": row.median if row.samples else None,
            "min": min(row.samples, default=None),
            "max": max(row.samples, default=None),
            "quartiles": row.quartiles if row.samples else None,
            "ratio": table.ratio(row.variant),
            "samples": row.samples,
        }
        for row in table.rows
    ]
    return {"title": table.title, "unit": table.unit, "rows": rows}


def verdict(bench: Bench, target: Target) -> str:
    if target.met is None:
        return "not run"
    if bench.quick:
        return "not judged"
    return "met" if target.met else "MISSED"


def print_summary(results: list[Result]) -> None:
    width = max((len(t.what) for result in results for t in result.bench.targets), default=0)
    print("\nTargets")
    for result in results:
        print(f"  {result.name}, {result.seconds:.0f} s{': FAILED' if result.failure else ''}")
        for target in result.bench.targets:
            measured = "-" if target.measured is None else figure(target.measured)
            aim = f"{target.relation} {figure(target.bound)}"
            print(f"    {target.what:{width}}{measured:>9}  {aim:15}"
                  f"{verdict(result.bench, target)}")


def result_as_json(result: Result) -> dict[str, object]:
    targets = [
        {**vars(target), "verdict": verdict(result.bench, target).lower()}
        for target in result.bench.targets
    ]
    return {
        "name": result.name,
        "failure": result.failure,
        "seconds": result.seconds,
        "tables": [table_as_json(table) for table in result.bench.tables],
        "targets": targets,
    }


def run_one(name: str, module: ModuleType, quick: bool) -> Result:
    bench = Bench(quick)
    began = time.monotonic()
    try:
        module.run(bench)
        missed = [t.what for t in bench.targets if t.met is False and not quick]
        failure = "missed: " + "; ".join(missed) if missed else None
    except Failure as error:
        failure = str(error)
    for table in bench.tables:
        print_table(table)
    if failure:
        print(f"\n{name} FAILED: {failure}", file=sys.stderr)
    return Result(name, bench, failure, time.monotonic() - began)


def main() -> int:
    modules = available()
    summaries = [f"  {name:12}{(m.__doc__ or '').splitlines()[0]}" for name, m in modules.items()]
    speed = [name for name, module in modules.items() if getattr(module, "SPEED", False)]
    summaries.append(f"  {SPEED:12}Short for: {' '.join(speed)}")
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        epilog="benchmarks:\n" + "\n".join(summaries),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="benchmarks to run (all)")
    parser.add_argument("--quick", action="store_true", help="few hosts and runs, as a trial")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    args = parser.parse_args()
    names = [one for name in args.names for one in (speed if name == SPEED else [name])]
    for name in names:
        if name not in modules:
            parser.error(f"no benchmark {name}; there are {', '.join([*modules, SPEED])}")

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the lab is taken down
    facts = {"version": 1, "machine": machine(), "build": os.environ["BENCH_BUILD"]}
    print(f"{facts['machine']}\nqtether: {facts['build']}")
    results = []
    for name in dict.fromkeys(names or modules):
        results.append(run_one(name, modules[name], args.quick))
        if args.json:  # after each, so that a run that is cut short keeps what it had
            document = {**facts, "quick": args.quick, "benchmarks": [*map(result_as_json, results)]}
            args.json.write_text(json.dumps(document, indent=1) + "\n")
    print_summary(results)
    return int(any(result.failure for result in results))


if __name__ == "__main__":
    sys.exit(main())
