"""One remote command on a linked host."""

import slurm
from harness import Bench, Lab

SPEED = True
SLOTS = 4

OURS = "qtether"
PROGRAM = "qtether, /bin/true"
SSH = "ssh with a control master"
QRSH = "qrsh -inherit, builtin"
QRSH_AT_END = "the same, with stdin at its end"
LOCAL = "bash -c /bin/true, on the same host"
FLOOR = "the same, with env in front of it"
STARTS = {
    OURS: "$QTETHER_SHIMS/qrsh -inherit -nostdin $slave",
    SSH: "/usr/bin/ssh -n -S $TMPDIR/control $slave",
    # The binary, since Debian's /usr/bin/qrsh is a script that adds time of its own.
    QRSH: "/usr/lib/gridengine/qrsh -inherit -nostdin $slave",
}
CONTROL_MASTER = (
    "/usr/bin/ssh -f -N -M -S $TMPDIR/control $slave\n"
    "trap '/usr/bin/ssh -S $TMPDIR/control -O exit $slave' EXIT\n"
)


def latency(bench: Bench, lab: Lab, pe: tuple[str, ...], srun: str | None) -> None:
    table = bench.table("true on a linked host", "ms")
    # MPIs call qrsh with -nostdin, and it then sits out a poll of one second.
    starts = {**STARTS, QRSH_AT_END: STARTS[QRSH].replace(" -nostdin", "")}
    if srun:
        starts[slurm.SRUN] = f"{srun} -N 1 -n 1 -w $slave"
    checks = "".join(f'[[ $({start} hostname) == "$slave" ]]\n' for start in starts.values())
    commands = {variant: f"{start} true" for variant, start in starts.items()}
    # The user's shell has true built in, so the local run is compared with the same program.
    commands |= {PROGRAM: f"{STARTS[OURS]} /bin/true", LOCAL: "bash -c /bin/true"}
    commands[FLOOR] = f"env {commands[LOCAL]}"
    runs = dict.fromkeys(commands, bench.size(500, 20))
    runs |= dict.fromkeys((QRSH, QRSH_AT_END), bench.size(10, 2))
    runs[slurm.SRUN] = bench.size(100, 5)
    before = f"{slurm.conf(lab)}\n{CONTROL_MASTER}{checks}"
    table.add_all(lab.take_turns(commands, runs, *pe, before=before))
    if not srun:
        table.not_run(slurm.SRUN, slurm.ABSENT)
    bench.at_most("/bin/true: times a local bash -c", table.quotient(PROGRAM, LOCAL), 1.5)
    bench.at_least("true: times as fast as srun", table.ratio(slurm.SRUN), 8)
    bench.at_least("true: times as fast as ssh", table.ratio(SSH), 2)


def run(bench: Bench) -> None:
    hosts = bench.size(8, 2)
    pe = ("-pe", "tether", str(hosts * SLOTS))
    with bench.lab(hosts, slots=SLOTS) as lab:
        lab.add_qtether_pe("tether")
        lab.gelab("sshd", *(f"n{i + 1}" for i in range(hosts)))
        latency(bench, lab, pe, slurm.start_slurm(lab, hosts, SLOTS))
