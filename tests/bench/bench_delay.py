"""The round trips of a launch and of a step, on a network with 5 ms of delay each way."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from harness import TESTS, Bench, Lab, require

SPEED = True
DELAY_MS = 5
BARRIERS = 10

LAUNCH = "/bin/true through the shim"
STEP = "a step"
DEEP_STEP = "a step on a tree of two levels"
FIRST_BARRIER = "a step with one barrier"
MORE_BARRIERS = f"a step with {BARRIERS} more"

# A rank that speaks PMI-1. The start-up of a real MPI varies by more than a round trip.
RANK = """\
ask() { echo "cmd=$*" >&$PMI_FD; read -r -u $PMI_FD reply; }
ask init pmi_version=1 pmi_subversion=1
for ((i = 0; i < $1; i++)); do ask barrier_in; [[ $reply == cmd=barrier_out* ]]; done
ask finalize
"""

TWO_LEVELS = """\
qtether status --json |
    jq -e '[.hosts[].link.parent] - [.hosts[0].host] | length > 0' """


@contextmanager
def delayed(lab: Lab, ms: int) -> Iterator[None]:
    switch = [sys.executable, str(TESTS / "lab" / "slow_switch.py"), str(ms)]
    command = ["ip", "netns", "exec", lab.env["LAB_NAME"], *switch]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as running:
        require(running.stdout and running.stdout.readline(), "the slow switch did not start")
        yield
    require(running.returncode == 0, "the slow switch failed")


def measure(lab: Lab, hosts: int, runs: int) -> dict[str, list[float]]:
    pe = ("-pe", "tether", str(hosts))
    rank = lab.script("rank", RANK)
    commands = {
        LAUNCH: "$QTETHER_SHIMS/qrsh -inherit -nostdin $slave /bin/true",
        STEP: "qtether run /bin/true",
        FIRST_BARRIER: f"qtether run {rank} 1",
        MORE_BARRIERS: f"qtether run {rank} {1 + BARRIERS}",
    }
    narrow = lab.home / "narrow.conf"
    narrow.write_text("link = { fanout = 4; };\n")
    return lab.take_turns(commands, runs, *pe) | lab.take_turns(
        {DEEP_STEP: commands[STEP]}, runs, *pe, "-v", f"QTETHER_CONFIG={narrow}", before=TWO_LEVELS
    )


def run(bench: Bench) -> None:
    hosts, runs = bench.size(8, 6), bench.size(30, 5)
    times = {}
    with bench.lab(hosts) as lab:
        lab.add_qtether_pe("tether")
        for ms in (0, DELAY_MS):
            with delayed(lab, ms):
                times[ms] = measure(lab, hosts, runs)
            bench.table(f"{hosts} hosts, {ms} ms of delay each way", "ms").add_all(times[ms])
    # The fastest runs, since other work on the machine only adds time.
    trips = {w: (min(times[DELAY_MS][w]) - min(times[0][w])) / (2 * DELAY_MS) for w in times[0]}
    require(bench.quick or min(trips.values()) > 0.75, "noise has hidden the delay")
    bench.table("what the delay adds", "round trips").add_all({w: [n] for w, n in trips.items()})
    trips["each further barrier"] = (trips.pop(MORE_BARRIERS) - trips[FIRST_BARRIER]) / BARRIERS
    for work, count in trips.items():  # Each ends where it began, so after whole round trips.
        aim = 2 if work in (DEEP_STEP, FIRST_BARRIER) else 1
        bench.at_most(f"{work}: round trips", round(count), aim)
