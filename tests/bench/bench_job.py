"""A whole job of one mpirun, with link-up and tear-down."""

from harness import Bench, Failure, Lab, require
from hello import ALONE, MPIS, build_hello, checked

SPEED = True

PAIR = "qtether's hooks and rsh pair"
HOOKS = "qtether's hooks over builtin"
BUILTIN = "no qtether, builtin"
SSH = "no qtether, ssh"
ONE_HOST = "no qtether, the same ranks on one host"
MOST_OVER_ONE_HOST = {"openmpi": 1.6, "mpich": 1.25}

# A prolog runs before a parallel environment's start hook, and an epilog after its stop hook. What
# lies outside them is the scheduler's interval, which would drown the rest.
STAMP = '#!/bin/bash\necho $EPOCHREALTIME >>"$HOME/stamps"\n'


def add_stamps(lab: Lab) -> None:
    stamp = lab.home / "stamp"
    stamp.write_text(STAMP)
    stamp.chmod(0o755)
    for key in ("prolog", "epilog"):
        lab.on("head", "qconf", "-mattr", "queue", key, str(stamp), "all.q")


def time_job(lab: Lab, script: str, pe: str, hosts: int) -> float:
    stamps = lab.home / "stamps"
    stamps.unlink(missing_ok=True)
    try:
        lab.job(f"{script}\necho passed", "-pe", pe, str(hosts))
    except Failure:
        # Without hooks, an MPI's daemon can outlive the script, and qsub then reports an abort.
        if pe != "rr" or (lab.home / "bench.out").read_text() != "passed\n":
            raise
    times = [float(word) for word in stamps.read_text().split()]
    require(len(times) == 2, f"{len(times)} time stamps of a job, not 2")
    return 1000 * (times[1] - times[0])


def use_pair(lab: Lab) -> None:
    """Waits until qtether trusts every execd to have the new rsh_daemon."""
    lab.on("head", "qtether", "install", "gridengine", "--pe", "tether", "--rsh")
    lab.gelab("sync")
    lab.job("true", "-pe", "tether", "2")


def run(bench: Bench) -> None:
    hosts = bench.size(8, 2)
    mpiruns = {name: f"mpirun.{mpi} -n {hosts} mpi/hello.{mpi}" for mpi, name in MPIS.items()}
    scripts = {name: checked(line, hosts, hosts) for name, line in mpiruns.items()}
    times: dict[str, dict[str, list[float]]] = {work: {} for work in scripts}

    def measure(lab: Lab, variant: str, pe: str) -> None:
        for work, script in scripts.items():
            for _ in range(bench.size(7 if variant == PAIR else 3, 1)):
                times[work].setdefault(variant, []).append(time_job(lab, script, pe, hosts))
                if variant == PAIR:
                    alone = checked(f"{ALONE} {mpiruns[work]}", 1, hosts)
                    times[work].setdefault(ONE_HOST, []).append(time_job(lab, alone, "rr", 1))

    with bench.lab(hosts, "ssh") as lab:
        build_hello(lab)
        add_stamps(lab)
        measure(lab, SSH, "rr")
        lab.gelab("transport", "builtin")
        measure(lab, BUILTIN, "rr")
        lab.add_qtether_pe("tether")
        measure(lab, HOOKS, "tether")
        use_pair(lab)
        measure(lab, PAIR, "tether")
    aims = {MPIS[mpi]: aim for mpi, aim in MOST_OVER_ONE_HOST.items()}
    for work, samples in times.items():
        table = bench.table(f"a job on {hosts} hosts that runs {work}, from prolog to epilog", "ms")
        table.add_all({name: samples[name] for name in (PAIR, HOOKS, BUILTIN, SSH, ONE_HOST)})
        what = f"a whole job, {work}: times the same ranks on one host"
        bench.at_most(what, table.quotient(PAIR, ONE_HOST), aims[work])
        for peer in (BUILTIN, SSH):
            what = f"a whole job, {work}: times as fast as {peer.split()[-1]}"
            bench.at_least(what, table.ratio(peer), 1)
