"""Runs benchmarks, and prints their medians, spread and ratios. scripts/bench starts this."""

import argparse
import importlib
import json
import os
import platform
import signal
import sys
from pathlib import Path
from types import ModuleType

from harness import Bench, Failure, Row, Table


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
    cells = [figure(value) for value in (row.median, min(row.samples), max(row.samples))]
    cells += [str(len(row.samples)), "-" if ratio is None else figure(ratio)]
    return "".join(f"{cell:>10}" for cell in cells)


def print_table(table: Table) -> None:
    width = max((len(row.variant) for row in table.rows), default=0) + 2
    heads = "".join(f"{head:>10}" for head in ("median", "min", "max", "runs", "ratio"))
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
            "ratio": table.ratio(row.variant),
            "samples": row.samples,
        }
        for row in table.rows
    ]
    return {"title": table.title, "unit": table.unit, "rows": rows}


def run_one(name: str, module: ModuleType, quick: bool) -> dict[str, object]:
    bench = Bench(quick)
    failure = None
    try:
        module.run(bench)
    except Failure as error:
        failure = str(error)
    for table in bench.tables:
        print_table(table)
    if failure:
        print(f"\n{name} FAILED: {failure}", file=sys.stderr)
    return {"name": name, "failure": failure, "tables": [table_as_json(t) for t in bench.tables]}


def main() -> int:
    modules = available()
    summaries = [f"  {name:12}{(m.__doc__ or '').splitlines()[0]}" for name, m in modules.items()]
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        epilog="benchmarks:\n" + "\n".join(summaries),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="benchmarks to run (all)")
    parser.add_argument("--quick", action="store_true", help="few hosts and runs, as a trial")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    args = parser.parse_args()
    for name in args.names:
        if name not in modules:
            parser.error(f"no benchmark {name}; there are {', '.join(modules)}")

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the lab is taken down
    print(machine())
    results = [run_one(name, modules[name], args.quick) for name in args.names or modules]
    if args.json:
        document = {"version": 1, "machine": machine(), "quick": args.quick, "benchmarks": results}
        args.json.write_text(json.dumps(document, indent=1) + "\n")
    return int(any(result["failure"] for result in results))


if __name__ == "__main__":
    sys.exit(main())
