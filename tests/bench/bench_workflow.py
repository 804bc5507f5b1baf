"""A farm's workflows: plain tasks beside an older build, a mix of sizes, and a chain.

QTETHER_BENCH_BEFORE names the prefix of the older build. The farms run on local hosts, where each
build has a leader and agents of its own.
"""

import json
import os
import random
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import Bench, capture, require

NOW = "this build"
BEFORE = "the build in QTETHER_BENCH_BEFORE"

# Two runs of one build differ by about this much.
SAME_RATE = 0.97


@dataclass
class Run:
    seconds: float
    peak_mib: float


class Farms:
    """Runs farms with a journal, in a directory that is also their home."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.journal = directory / "journal"

    def plain(self, count: int) -> Path:
        file = self.directory / "tasks.txt"
        file.write_text("/bin/true\n" * count)
        return file

    def graph(self, tasks: Iterable[Mapping[str, object]]) -> Path:
        file = self.directory / "tasks.jsonl"
        with file.open("w") as out:
            out.writelines(json.dumps(task) + "\n" for task in tasks)
        return file

    def run(self, file: Path, count: int, hosts: str, prefix: str | None = None) -> Run:
        """Times the whole command. Each of the COUNT tasks must succeed."""
        env = {**os.environ, "HOME": str(self.directory)}
        qtether = f"{prefix or env['QTETHER_PREFIX']}/bin/qtether"
        peak = self.directory / "peak"
        self.journal.unlink(missing_ok=True)
        began = time.monotonic()
        capture(
            ["/usr/bin/time", "-o", str(peak), "-f", "%M", qtether, "farm", "--quiet",
             "--local-hosts", hosts, "--journal", str(self.journal), str(file)],
            timeout=7200, env=env,
        )
        seconds = time.monotonic() - began
        with self.journal.open() as journal:
            succeeded = sum('"outcome":"succeeded"' in line for line in journal)
        require(succeeded == count, f"{succeeded} of {count} tasks succeeded")
        return Run(seconds, int(peak.read_text()) / 1024)


@contextmanager
def farms() -> Iterator[Farms]:
    with tempfile.TemporaryDirectory(prefix="qt-bench-", dir="/var/tmp") as directory:
        yield Farms(Path(directory))


def plain_tasks(bench: Bench, farm: Farms) -> None:
    count, hosts = bench.size(10_000, 200), f"{bench.size(8, 2)}x4"
    file = farm.plain(count)
    before = os.environ.get("QTETHER_BENCH_BEFORE")
    builds = [(NOW, None), *([(BEFORE, before)] if before else [])]
    rates: dict[str, list[float]] = {name: [] for name, _ in builds}
    for _ in range(bench.size(6, 1)):
        for name, prefix in builds:
            rates[name].append(count / farm.run(file, count, hosts, prefix).seconds)
        builds.reverse()
    table = bench.table(f"{count:,} plain tasks of /bin/true on {hosts} slots", "tasks/s")
    table.add_all(rates)
    if not before:
        table.not_run(BEFORE, "that variable is not set")
    bench.at_least("plain tasks: rate over that before", table.quotient(NOW, BEFORE), SAME_RATE)


def mix(bench: Bench, farm: Farms) -> None:
    hosts, slots, length = bench.size(4, 2), 8, bench.size(60, 2)
    seeded = random.Random(1)
    tasks: list[dict[str, object]] = []
    slot_seconds = 0.0
    while slot_seconds < hosts * slots * length:
        cpus = seeded.choices((1, 2, 8), weights=(6, 3, 1))[0]
        seconds = round(seeded.uniform(0.8, 1.2), 3)
        tasks.append({"command": f"sleep {seconds}", "cpus": cpus})
        slot_seconds += cpus * seconds
    run = farm.run(farm.graph(tasks), len(tasks), f"{hosts}x{slots}")
    table = bench.table(
        f"slot time used by {len(tasks):,} tasks of 1, 2 and 8 slots on {hosts}x{slots} slots", "%"
    )
    table.add("from the command's start to its end",
              [100 * slot_seconds / (hosts * slots * run.seconds)])
    bench.at_least("mixed tasks: percent of slot time used", table.rows[0].median, 95)


def chain(bench: Bench, farm: Farms) -> None:
    count, hosts = bench.size(2_000, 50), f"{bench.size(8, 2)}x4"
    file = farm.graph(
        {"name": f"link-{i}", "command": "/bin/true", "after": [f"link-{i - 1}"] if i else []}
        for i in range(count)
    )
    table = bench.table(f"a chain of {count:,} tasks of /bin/true", "ms a link")
    runs = [farm.run(file, count, hosts) for _ in range(bench.size(3, 1))]
    table.add("with the task itself", [1000 * run.seconds / count for run in runs])
    records = map(json.loads, farm.journal.read_text().splitlines())
    ids = [record["id"] for record in records if record["event"] == "task"]
    require(ids == sorted(ids), "the chain's tasks ended out of order")
    bench.at_most("chain: ms a link", table.rows[0].median, 5)


def run(bench: Bench) -> None:
    with farms() as farm:
        plain_tasks(bench, farm)
        mix(bench, farm)
        chain(bench, farm)
