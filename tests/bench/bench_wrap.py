"""Jobs without hooks: how many agents' tasks Grid Engine accounts as failed at the end."""

import time

from harness import Bench, Lab, require

HOSTS = 8
SCRIPT = """\
mapfile -t hosts < <(cut -d " " -f 1 "$PE_HOSTFILE")
for i in {0..19}; do qtether wrap qrsh -inherit "${hosts[i % 8]}" echo ran & done | wc -l
"""


def task_failures(lab: Lab) -> list[bool]:
    """For each parallel task in the accounting file, whether it is marked as failed."""
    path = lab.directory / "sge/default/common/accounting"
    lines = path.read_text().splitlines() if path.exists() else []
    records = [line.split(":") for line in lines if not line.startswith("#")]
    return [record[11] != "0" for record in records if record[-4] != "NONE"]


def run(bench: Bench) -> None:
    jobs = bench.size(10, 1)
    tasks = jobs * (HOSTS - 1)
    table = bench.table(f"{jobs} jobs under wrap: failed tasks, of {tasks}", "tasks")
    for transport in ("builtin", "ssh"):
        with bench.lab(HOSTS, transport) as lab:
            for _ in range(jobs):
                ran = lab.job(SCRIPT, "-pe", "rr", str(HOSTS))
                require(ran.strip() == "20", f"{ran.strip()} of 20 calls ran")
            deadline = time.monotonic() + 60
            while len(task_failures(lab)) < tasks and time.monotonic() < deadline:
                time.sleep(0.5)
            failures = task_failures(lab)
        require(len(failures) == tasks, f"{len(failures)} tasks were accounted, not {tasks}")
        table.add(transport, [float(sum(failures))])
    require(not any(row.median for row in table.rows), "a task was accounted as failed")
