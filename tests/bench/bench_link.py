"""Linking 32 hosts, and one, against the first hop and the real qrsh running true on each."""

import os
import shutil

from harness import TESTS, Bench, Lab, Table, capture, require

SPEED = True
SLOTS = 4

BUILD = TESTS.parent / "build" / "plain"
FIRST_HOP = "tests/bench/first_hop"

DIRECT = "qtether links them, direct starter"
THROUGH_QRSH = "qtether links them, qrsh starter with builtin"
FLOOR = "the direct starter runs true, and no agent"
REAL = "qrsh -inherit true, builtin"
REAL_AT_EOF = "the same with /dev/null in place of -nostdin"

# The start hook, run from the script of a job that has no hooks, so that it can be timed. It starts
# the leader too, and the stop hook ends both for the next turn.
LINK = """\
$QTETHER_PREFIX/libexec/qtether/qtether-pe-hook start
ended=$EPOCHREALTIME
up=$(qtether status --json | jq '[.hosts[1:][] | select(.state == "up")] | length')
[[ $up == $(wc -w <<<"$slaves") ]]
$QTETHER_PREFIX/libexec/qtether/qtether-pe-hook stop
"""

BARE = """\
./first_hop $slaves
ended=$EPOCHREALTIME
"""

# The binary, since Debian's /usr/bin/qrsh is a script that adds time of its own. With -nostdin, as
# MPIs call it, or with an open input, it sits out a poll of one second.
REAL_QRSH = """\
for slave in $slaves; do /usr/lib/gridengine/qrsh -inherit -nostdin $slave true & pids+=($!); done
for pid in "${pids[@]}"; do wait $pid; done
ended=$EPOCHREALTIME
"""


def take_turns(lab: Lab, hosts: int, runs: int, works: dict[str, str]) -> dict[str, list[float]]:
    """In one job, so that a change in the machine's speed meets all WORKS alike."""
    commands = [
        lab.script(
            f"work{i}",
            'slaves=$(tail -n +2 "$PE_HOSTFILE" | cut -d " " -f 1)\n'
            f"began=$EPOCHREALTIME\n{work}echo $began $ended",
        ) + "; sleep 1.5\n"  # for the execds to clear its tasks away
        for i, work in enumerate(works.values())
    ]
    script = "".join(commands * runs)
    output = lab.job(script, "-v", "QTETHER_PREFIX", "-pe", "each", str(SLOTS * (hosts + 1)))
    times = [1000 * (float(b) - float(a)) for a, b in map(str.split, output.splitlines())]
    require(len(times) == runs * len(works), f"{len(times)} times from the job")
    return {name: times[i::len(works)] for i, name in enumerate(works)}


def build_first_hop(lab: Lab) -> bool:
    if not (BUILD / "Makefile").exists():
        return False
    capture(["make", "-C", str(BUILD), FIRST_HOP])
    shutil.copy(BUILD / FIRST_HOP, lab.home)
    return True


def new_table(bench: Bench, hosts: int) -> Table:
    return bench.table(f"a task on {hosts} host(s); every execd has ulimit -Sn 1024", "ms")


def run(bench: Bench) -> None:
    hosts = bench.size(32, 3)
    libexec = os.environ["QTETHER_PREFIX"] + "/libexec/qtether"
    pair = (f"{libexec}/qtether-rsh-command", f"{libexec}/qtether-rsh-daemon")
    at_eof = REAL_QRSH.replace("-nostdin", "</dev/null")
    tables = {count: new_table(bench, count) for count in (hosts, 1)}
    with bench.lab(hosts + 1, slots=SLOTS) as lab:
        lab.gelab("pe", "each", str(SLOTS))
        direct = {DIRECT: LINK, FLOOR: BARE} if build_first_hop(lab) else {DIRECT: LINK}
        builtin = {THROUGH_QRSH: LINK, REAL: REAL_QRSH, REAL_AT_EOF: at_eof}
        for transport, runs, works in ((pair, 7, direct), (("builtin",), 3, builtin)):
            lab.gelab("transport", *transport)
            for count, table in tables.items():
                table.add_all(take_turns(lab, count, bench.size(runs, 2), works))
    for table in tables.values():
        if FLOOR not in direct:
            table.not_run(FLOOR, "no build/plain: run scripts/bench without QTETHER_PREFIX")
    what = f"linking {hosts} hosts: times the first hop with no agent"
    bench.at_most(what, tables[hosts].quotient(DIRECT, FLOOR), 1.1)
