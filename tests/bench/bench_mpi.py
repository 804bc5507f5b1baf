"""mpirun of a hello program, one rank a host, beside the same ranks on one host."""

from harness import Bench, Lab
from hello import ALONE, MPIS, build_hello, checked

SPEED = True

OURS = "qtether"
ONE_HOST = "the same ranks on one host"


def mpirun(lab: Lab, mpi: str, ranks: int, alone: bool = False) -> str:
    command = f"mpirun.{mpi} -n {ranks} mpi/hello.{mpi}"
    if alone:
        return lab.script("alone", checked(f"{ALONE} {command}", 1, ranks))
    return lab.script("spread", checked(command, ranks, ranks))


def run(bench: Bench) -> None:
    hosts = bench.size(8, 2)
    tables = {mpi: bench.table(f"{MPIS[mpi]} hello on {hosts} hosts", "ms") for mpi in MPIS}
    with bench.lab(hosts) as lab:
        build_hello(lab)
        lab.add_qtether_pe("tether")
        for mpi, table in tables.items():
            commands = {OURS: mpirun(lab, mpi, hosts), ONE_HOST: mpirun(lab, mpi, hosts, True)}
            table.add_all(lab.take_turns(commands, bench.size(15, 2), "-pe", "tether", str(hosts)))
            what = f"mpirun, {MPIS[mpi]}: times the same ranks on one host"
            bench.at_most(what, table.quotient(OURS, ONE_HOST), 1.5)
        for transport in ("builtin", "ssh"):
            lab.gelab("transport", transport)
            for mpi, table in tables.items():
                command, runs = mpirun(lab, mpi, hosts), bench.size(3, 1)
                times = lab.time_in_job(command, runs, "-pe", "rr", str(hosts))
                table.add(f"qrsh -inherit, {transport}", times)
