"""Linking 32 hosts, against the real qrsh running true on each of them."""

import os

from harness import Bench, Lab, require

SLAVES = 'slaves=$(tail -n +2 "$PE_HOSTFILE" | cut -d " " -f 1)'

# The start hook, run from the script of a job that has no hooks, so that it can be timed. It starts
# the leader too.
LINK = """\
{hook} start
ended=$EPOCHREALTIME
up=$(qtether status --json | jq '[.hosts[1:][] | select(.state == "up")] | length')
[[ $up == $(wc -w <<<"$slaves") ]]
"""

# The binary, since Debian's /usr/bin/qrsh is a script that adds time of its own.
REAL_QRSH = """\
for slave in $slaves; do /usr/lib/gridengine/qrsh -inherit -nostdin $slave true & pids+=($!); done
for pid in "${pids[@]}"; do wait $pid; done
ended=$EPOCHREALTIME
"""


def time_jobs(lab: Lab, hosts: int, runs: int, work: str) -> list[float]:
    script = lab.home / "work.bash"
    script.write_text(f"{SLAVES}\nbegan=$EPOCHREALTIME\n{work}echo $began $ended\n")
    times = []
    for _ in range(runs):
        output = lab.job(f"bash -e -o pipefail {script}\n", "-S", "/bin/bash", "-pe", "each",
                         str(hosts + 1))
        began, ended = map(float, output.split())
        times.append(1000 * (ended - began))
    return times


def run(bench: Bench) -> None:
    hosts, runs = bench.size(32, 3), bench.size(5, 1)
    libexec = os.environ["QTETHER_PREFIX"] + "/libexec/qtether"
    link = LINK.format(hook=f"{libexec}/qtether-pe-hook")
    table = bench.table(f"a task on each of {hosts} hosts", "ms")
    with bench.lab(hosts + 1) as lab:
        lab.gelab("pe", "each", "1")
        real = time_jobs(lab, hosts, runs, REAL_QRSH)
        through_qrsh = time_jobs(lab, hosts, runs, link)
        lab.gelab("transport", f"{libexec}/qtether-rsh-command", f"{libexec}/qtether-rsh-daemon")
        table.add("qtether links them, direct starter", time_jobs(lab, hosts, runs, link))
        table.add("qtether links them, qrsh starter with builtin", through_qrsh)
        table.add("qrsh -inherit true, builtin", real)
    ratio = table.ratio("qrsh -inherit true, builtin") or 0
    require(bench.quick or ratio >= 2, f"only {ratio:.1f} times as fast as qrsh, not 2")
