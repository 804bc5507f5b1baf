"""Ten times the hosts, ranks, bytes and tasks: time and memory must grow no faster."""

import time
from collections.abc import Callable
from pathlib import Path

from bench_farm import SLOTS, farm
from harness import Bench, Lab, require
from local import LocalJob, local_job, peak_mib

FACTOR = 10

# A stream's time is all in its bytes, so its ratio is the factor itself, give or take noise.
NOISE = 1.1

Sample = tuple[float, float]  # ms, MiB


def measure(job: LocalJob, script: str, expected: int, began: float) -> Sample:
    """Runs SCRIPT, which prints a number. Memory is the peak of its client and of all nodes."""
    said = job.run("bash", "-e", "-o", "pipefail", "-c", f"cd; {script}")
    ended = time.monotonic()
    require(int(said) == expected, f"{script}: {said.strip()}, not {expected}")
    client = int(Path(job.env["HOME"], "peak").read_text()) / 1024
    return 1000 * (ended - began), client + sum(map(peak_mib, [job.leader, *job.agents]))


def watched(command: str) -> str:
    return f"/usr/bin/time -f %M -o peak {command}"


def distinct(variable: str) -> str:
    return f"{watched('qtether run')} printenv {variable} | sort -u | wc -l"


def with_hosts(hosts: int) -> Sample:
    began = time.monotonic()
    with local_job(hosts) as job:
        return measure(job, distinct("QTETHER_HOST"), hosts, began)


def with_ranks(ranks: int) -> Sample:
    with local_job(8, ranks // 8) as job:
        return measure(job, distinct("QTETHER_RANK"), ranks, time.monotonic())


def with_mib(mib: int) -> Sample:
    script = f"{watched('qtether-rsh')} -n local2 head -c {mib}M /dev/zero | wc -c"
    with local_job(2) as job:
        return measure(job, script, mib << 20, time.monotonic())


def grow(
    bench: Bench, title: str, noun: str, usual: int, runs: int, work: Callable[[int], Sample]
) -> None:
    turns = [[work(size) for size in (usual, usual * FACTOR)] for _ in range(bench.size(runs, 1))]
    for column, (what, unit) in enumerate((("time", "ms"), ("peak memory", "MiB"))):
        table = bench.table(f"{title}: {what}", unit)
        for i, size in enumerate((usual, usual * FACTOR)):
            table.add(f"{size} {noun}", [turn[i][column] for turn in turns])
        bound = FACTOR * NOISE if work is with_mib and what == "time" else FACTOR
        bench.at_most(f"ten times the {noun}: {what}", table.ratio(table.rows[1].variant), bound)


def with_tasks(bench: Bench, lab: Lab, hosts: int) -> None:
    usual = bench.size(10_000, 100)
    times = bench.table("ten times the tasks: time", "ms")
    memory = bench.table("ten times the tasks: the farm's peak memory", "MiB")
    for count in (usual, FACTOR * usual):
        said = lab.job(
            f"TIMEFORMAT=%R\n{{ time {farm(lab, 'grow', '/bin/true', count)}; }} 2>&1",
            "-pe", "tether", str(hosts * SLOTS),
        )
        require(len(said.split()) == 1, f"the farm said: {said}")
        times.add(f"{count:,} tasks", [1000 * float(said)])
        memory.add(f"{count:,} tasks", [int((lab.home / "grow.kib").read_text()) / 1024])
    for what, table, bound in (("time", times, FACTOR * NOISE), ("memory", memory, FACTOR)):
        bench.at_most(f"ten times the tasks: {what}", table.ratio(table.rows[1].variant), bound)


def run(bench: Bench) -> None:
    grow(bench, "linking local hosts and running on each", "hosts", bench.size(8, 2), 5, with_hosts)
    grow(bench, "qtether run on 8 linked local hosts", "ranks", bench.size(32, 8), 7, with_ranks)
    grow(bench, "stdout of one task", "MiB", bench.size(512, 8), 3, with_mib)
    hosts = bench.size(8, 2)
    with bench.lab(hosts, slots=SLOTS) as lab:
        lab.add_qtether_pe("tether")
        with_tasks(bench, lab, hosts)
