"""A graph of 1,000,000 tasks: its rate beside plain tasks, its memory, and a tenth of it."""

from collections.abc import Iterator

from bench_growth import FACTOR, NOISE
from bench_workflow import farms
from harness import Bench

PLAIN = "plain tasks, before and after the graphs"


def layers(count: int, width: int) -> Iterator[dict[str, object]]:
    """Each task comes after two of the layer before its own."""
    for i in range(count):
        above = i - i % width - width
        parents = [above + i % width, above + (i + 1) % width] if above >= 0 else []
        yield {"name": f"task-{i}", "command": "/bin/true", "after": [f"task-{p}" for p in parents]}


def run(bench: Bench) -> None:
    large, plain = bench.size(1_000_000, 2_000), bench.size(30_000, 200)
    width, hosts = bench.size(1_000, 20), f"{bench.size(8, 2)}x4"
    with farms() as farm:
        plain_runs = [farm.run(farm.plain(plain), plain, hosts)]
        runs = {
            count: farm.run(farm.graph(layers(count, width)), count, hosts)
            for count in (large // FACTOR, large)
        }
        plain_runs.append(farm.run(farm.plain(plain), plain, hosts))
    rate = bench.table(f"tasks of /bin/true on {hosts} slots", "tasks/s")
    time = bench.table("a graph of ten times the tasks: time", "s")
    memory = bench.table("a graph of ten times the tasks: the farm's peak memory", "MiB")
    rate.add(PLAIN, [plain / its.seconds for its in plain_runs])
    for count, its in runs.items():
        rate.add(f"a graph of {count:,}", [count / its.seconds])
        time.add(f"{count:,} tasks", [its.seconds])
        memory.add(f"{count:,} tasks", [its.peak_mib])
    bench.at_least("graph: share of the plain rate", rate.ratio(rate.rows[-1].variant), 0.8)
    bench.at_most("graph: MiB of the farm", memory.rows[-1].median, 400)
    for what, table, bound in (("time", time, FACTOR * NOISE), ("memory", memory, FACTOR)):
        bench.at_most(f"ten times the graph: {what}", table.ratio(table.rows[1].variant), bound)
