"""Many generated calls of ssh, rsh and qrsh -inherit, each compared with a stock PE's result."""

import os
import time

from harness import TESTS, Bench, capture, require


def run(bench: Bench) -> None:
    calls, seeds = bench.size(300, 10), bench.size(3, 1)
    table = bench.table(f"{2 * calls * seeds} generated calls on twin PEs, for each transport", "s")
    for transport in ("builtin", "ssh", "pair"):
        file = str(TESTS / f"cluster/twin-{transport}.bats")
        samples = []
        for seed in range(1000, 1000 + seeds):
            settings = {"TWIN_SEED": str(seed), "TWIN_CALLS": str(calls), "TWIN_SECONDS": "1800"}
            start = time.monotonic()
            tap = capture(
                ["bats", "--tap", "--filter", "stock login shells", file],
                timeout=3600,
                env={**os.environ, **settings, "CI": "true"},
            )
            require(tap.count("\nok ") == 2, f"seed {seed} over {transport}:\n{tap}")
            samples.append(time.monotonic() - start)
        table.add(transport, samples)
