"""100,000 launches on 512 local agents, in which memory and descriptors must stay flat."""

import time

from harness import Bench
from local import descriptors, local_job, resident_mib


def run(bench: Bench) -> None:
    hosts, launches = bench.size(512, 16), bench.size(100_000, 500)
    what = f"{hosts} local agents"
    tables = [
        (bench.table(f"{what}: the leader's memory", "MiB"), resident_mib, True),
        (bench.table(f"{what}: the leader's descriptors", "open"), descriptors, True),
        (bench.table(f"{what}: an agent's memory", "MiB"), resident_mib, False),
        (bench.table(f"{what}: an agent's descriptors", "open"), descriptors, False),
    ]
    with local_job(hosts) as job:
        for done, count in ((launches // 10, launches // 10), (launches, launches * 9 // 10)):
            job.launch_on([f"local{i % hosts + 1}" for i in range(count)])
            time.sleep(5)
            for table, measure, of_leader in tables:
                pids = [job.leader] if of_leader else job.agents
                table.add(f"after {done} launches", [float(measure(pid)) for pid in pids])
    for table, _, _ in tables:
        bench.at_most(f"{table.title}, growth", table.ratio(table.rows[1].variant), 1.05)
