"""1,000 seeded rounds of farm, run and the shims in trouble, in which exit 0 must be true."""

import sys

from harness import TESTS, Bench, capture, require


def run(bench: Bench) -> None:
    rounds = bench.size(1000, 20)
    table = bench.table(f"{rounds} rounds with the same scripts as their oracle", "rounds")
    player = [sys.executable, str(TESTS / "cli" / "chaos.py"), *map(str, range(rounds))]
    # Its stdout names the seeds that went wrong.
    said = capture(["unshare", "-m", "sh", "-c", '"$@" || true', "-", *player], timeout=7200)
    require("WRONG" not in said, said)
    ends = [line.split(" ", 1) for line in said.splitlines()]
    require(sum(int(times) for times, _ in ends) == rounds, "not every round was played")
    for times, end in ends:
        table.add(end, [float(times)])
