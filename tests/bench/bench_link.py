"""Linking 32 hosts, and one, against the first hop and the real qrsh running true on each."""

import os
import shutil
from itertools import product

from harness import TESTS, Bench, Lab, Table, capture

SPEED = True

BUILD = TESTS.parent / "build" / "plain"
FIRST_HOP = "tests/bench/first_hop"

DIRECT = "qtether links them, direct starter"
THROUGH_QRSH = "qtether links them, qrsh starter with builtin"
FLOOR = "the direct starter runs true, and no agent"
REAL = "qrsh -inherit true, builtin"
REAL_AT_EOF = "the same with /dev/null in place of -nostdin"

# The start hook, run from the script of a job that has no hooks, so that it can be timed. It starts
# the leader too.
LINK = """\
$QTETHER_PREFIX/libexec/qtether/qtether-pe-hook start
ended=$EPOCHREALTIME
up=$(qtether status --json | jq '[.hosts[1:][] | select(.state == "up")] | length')
[[ $up == $(wc -w <<<"$slaves") ]]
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


def time_job(lab: Lab, hosts: int, work: str) -> float:
    command = lab.script(
        "work",
        'slaves=$(tail -n +2 "$PE_HOSTFILE" | cut -d " " -f 1)\n'
        f"began=$EPOCHREALTIME\n{work}echo $began $ended",
    )
    output = lab.job(command, "-v", "QTETHER_PREFIX", "-pe", "each", str(hosts + 1))
    began, ended = map(float, output.split())
    return 1000 * (ended - began)


def build_first_hop(lab: Lab) -> bool:
    if not (BUILD / "Makefile").exists():
        return False
    capture(["make", "-C", str(BUILD), FIRST_HOP])
    shutil.copy(BUILD / FIRST_HOP, lab.home)
    return True


def new_table(bench: Bench, hosts: int) -> Table:
    return bench.table(f"a task on {hosts} host(s); every execd has ulimit -Sn 1024", "ms")


def take_turns(
    lab: Lab, counts: list[int], runs: int, works: dict[tuple[str, ...], dict[str, str]]
) -> dict[int, dict[str, list[float]]]:
    """WORKS, by the transport that they need. A change in the machine's speed meets all alike."""
    times: dict[int, dict[str, list[float]]] = {count: {} for count in counts}
    for _ in range(runs):
        for transport, its_works in works.items():
            lab.gelab("transport", *transport)
            for count, (name, work) in product(counts, its_works.items()):
                times[count].setdefault(name, []).append(time_job(lab, count, work))
    return times


def run(bench: Bench) -> None:
    hosts, runs = bench.size(32, 3), bench.size(7, 1)
    libexec = os.environ["QTETHER_PREFIX"] + "/libexec/qtether"
    pair = (f"{libexec}/qtether-rsh-command", f"{libexec}/qtether-rsh-daemon")
    at_eof = REAL_QRSH.replace("-nostdin", "</dev/null")
    tables = {count: new_table(bench, count) for count in (hosts, 1)}
    with bench.lab(hosts + 1) as lab:
        lab.gelab("pe", "each", "1")
        direct = {DIRECT: LINK, FLOOR: BARE} if build_first_hop(lab) else {DIRECT: LINK}
        builtin = {THROUGH_QRSH: LINK, REAL: REAL_QRSH, REAL_AT_EOF: at_eof}
        times = take_turns(lab, list(tables), runs, {pair: direct, ("builtin",): builtin})
    for count, table in tables.items():
        table.add_all(times[count])
        if FLOOR not in direct:
            table.not_run(FLOOR, "no build/plain: run scripts/bench without QTETHER_PREFIX")
    what = f"linking {hosts} hosts: times the first hop with no agent"
    bench.at_most(what, tables[hosts].quotient(DIRECT, FLOOR), 1.1)
