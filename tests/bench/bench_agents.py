"""2,000 real agents on local hosts, and 200: linking them, one step, and the job's end."""

import time

from harness import Bench
from local import step_on_each, wrapped

SPEED = True


def ms_for_each(hosts: int) -> float:
    with wrapped(hosts) as env:
        began = time.monotonic()
        step_on_each(hosts, env)
    return 1000 * (time.monotonic() - began) / hosts


def run(bench: Bench) -> None:
    few, many = bench.size(200, 4), bench.size(2000, 40)
    times: dict[str, list[float]] = {}
    for hosts in (few, few, many, few, few):
        times.setdefault(f"{hosts} agents", []).append(ms_for_each(hosts))
    table = bench.table("a job of one step on local hosts, for each agent", "ms")
    table.add_all(times)
    bench.at_most(f"time for each agent: {many} over {few}", table.ratio(f"{many} agents"), 1.25)
