"""4,096 simulated agents over 1,000 seeds, with every invariant checked."""

import resource

from harness import TESTS, Bench, capture, require

BUILD = TESTS.parent / "build" / "plain"


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(bench: Bench) -> None:
    agents, seeds = 4096, bench.size(1000, 3)
    table = bench.table(f"{agents} simulated agents, {seeds} seeds", "CPU s")
    if not (BUILD / "Makefile").exists():
        table.not_run("simulation", "no build/plain: run scripts/bench without QTETHER_PREFIX")
        return
    capture(["make", "-C", str(BUILD), "lib/wire/proto.h"])
    capture(["make", "-C", str(BUILD), "tests/sim/sim"])
    before = cpu_seconds()
    output = capture(
        [str(BUILD / "tests/sim/sim"), "--agents", str(agents), "--seeds", str(seeds)],
        timeout=7200,
        env={"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"},  # it waits mostly for memory
    )
    table.add("simulation", [cpu_seconds() - before])

    totals = {name: int(count) for name, count in map(str.split, output.splitlines())}
    require(totals.pop("seeds") == seeds, "the simulation did not run every seed")
    require(bench.quick or all(totals.values()), f"some things never happened: {totals}")
    table.title += ": " + ", ".join(f"{count:,} {name}" for name, count in totals.items())
