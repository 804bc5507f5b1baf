"""mpirun of a hello program, one rank a host, and a whole job around it."""

import shutil
import time

from harness import Bench, Lab, Table, require

MPIS = {"openmpi": "Open MPI", "mpich": "MPICH"}


def hello(mpi: str, hosts: int) -> str:
    """A script that fails unless every host answers."""
    answers = f"mpirun.{mpi} -n {hosts} mpi/hello.{mpi} | cut -d' ' -f6 | sort -u | wc -l"
    return f"set -o pipefail\ncount=$({answers}) && ((count == {hosts}))\n"


def whole_job(lab: Lab, pe: str, hosts: int) -> float:
    """Milliseconds from qsub to the job's end, so with the start and stop hooks."""
    start = time.monotonic()
    lab.job(hello("openmpi", hosts) * 10, "-pe", pe, str(hosts))
    return 1000 * (time.monotonic() - start)


def measure(
    bench: Bench, lab: Lab, tables: dict[str, Table], variant: str, pe: str, hosts: int
) -> None:
    for mpi in MPIS:
        (lab.home / "hello.bash").write_text(hello(mpi, hosts))
        runs = bench.size(10, 2)
        tables[mpi].add(variant, lab.time_in_job("bash hello.bash", runs, "-pe", pe, str(hosts)))
    tables["job"].add(variant, [whole_job(lab, pe, hosts) for _ in range(bench.size(3, 1))])


def run(bench: Bench) -> None:
    hosts = bench.size(8, 2)
    for mpi in MPIS:
        require(shutil.which(f"mpicc.{mpi}"), f"{MPIS[mpi]} is not installed")
    tables = {mpi: bench.table(f"{MPIS[mpi]} hello on {hosts} hosts", "ms") for mpi in MPIS}
    tables["job"] = bench.table("a job of ten such Open MPI runs, from qsub to its end", "ms")
    with bench.lab(hosts) as lab:
        lab.build_mpi()
        lab.add_qtether_pe("tether")
        measure(bench, lab, tables, "qtether", "tether", hosts)
        measure(bench, lab, tables, "qrsh -inherit, builtin", "rr", hosts)
        lab.gelab("transport", "ssh")
        measure(bench, lab, tables, "qrsh -inherit, ssh", "rr", hosts)
