"""TaskVine on the hosts of a lab, as a peer."""

import os
from pathlib import Path

from harness import Lab

TASKVINE = "TaskVine"
ABSENT = "QTETHER_BENCH_TASKVINE does not name an installed cctools"
PORT = 9123

MANAGER = """
import sys, time
import ndcctools.taskvine as vine

port, workers, count, runs = map(int, sys.argv[1:])
manager = vine.Manager(port)
for _ in range(120):
    if manager.stats.workers_connected < workers:
        manager.wait(1)
assert manager.stats.workers_connected == workers
for _ in range(runs):
    began = time.monotonic()
    for _ in range(count):
        manager.submit(vine.Task("/bin/true", cores=1))
    done = 0
    while not manager.empty():
        task = manager.wait(5)
        done += bool(task and task.successful())
    assert done == count
    print("rate", count / (time.monotonic() - began))
"""


def rates(lab: Lab, hosts: int, slots: int, tasks: int, runs: int) -> list[float] | None:
    """Tasks of /bin/true a second, once all workers have joined. They end with the lab."""
    programs = Path(os.environ.get("QTETHER_BENCH_TASKVINE", "/nonexistent")) / "bin"
    if not (programs / "vine_worker").exists():
        return None
    for host in range(1, hosts + 1):
        worker = f"{programs}/vine_worker --single-shot --cores {slots} head {PORT}"
        lab.on(f"n{host}", "sh", "-c", f"cd /tmp && {worker} >/dev/null 2>&1 &", user="alice")
    sizes = map(str, (PORT, hosts, tasks, runs))
    said = lab.on("head", f"{programs}/python3", "-c", MANAGER, *sizes, user="alice")
    return [float(line.split()[1]) for line in said.splitlines() if line.startswith("rate ")]
