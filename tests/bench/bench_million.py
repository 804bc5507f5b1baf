"""A farm of 1,000,000 tasks: its rate from start to end, and its memory."""

import json

from bench_farm import SLOTS, farm
from harness import Bench

PARTS = 50
COMPARED = 10


def run(bench: Bench) -> None:
    hosts, count = bench.size(8, 2), bench.size(1_000_000, 10_000)
    with bench.lab(hosts, slots=SLOTS) as lab:
        lab.add_qtether_pe("tether")
        leader = lab.job(
            farm(lab, "million", "/bin/true", count) + """
            /usr/bin/time -o resume.kib -f %M \
                qtether farm --quiet --journal million.journal --resume million.tasks
            awk '$1 == "VmHWM:" { print $2 }' /proc/$(qtether status --json | jq .leader_pid)/status
            """,
            "-pe", "tether", str(hosts * SLOTS), timeout=7200,
        )
        with (lab.home / "million.journal").open() as journal:
            ends = [json.loads(line)["time_ms"] for line in journal if '"event":"task"' in line]
        peaks = {
            "qtether farm": int((lab.home / "million.kib").read_text()),
            "the job's leader": int(leader),
            "qtether farm --resume": int((lab.home / "resume.kib").read_text()),
        }
    step = count // PARTS
    marks = [*ends[::step], ends[-1]]
    rates = [1000 * step / max(after - before, 1) for before, after in zip(marks, marks[1:])]
    rate = bench.table(f"rate over {count:,} tasks of /bin/true", "tasks/s")
    rate.add("the first fifth", rates[:COMPARED])
    rate.add("the last fifth", rates[-COMPARED:])
    bench.at_least("farm: last rate over first", rate.ratio("the last fifth"), 0.95)
    memory = bench.table("peak memory", "MiB")
    for name, kib in peaks.items():
        memory.add(name, [kib / 1024])
    together = memory.rows[0].median + memory.rows[1].median
    bench.at_most("farm: MiB of the farm and the leader together", together, 100)
