"""Slurm on the hosts of a lab, as a peer."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from harness import Bench, Failure, Lab

SRUN = "srun, in a Slurm allocation"
ABSENT = "slurm-wlm is not installed"


def start_slurm(lab: Lab, hosts: int, slots: int) -> str | None:
    """Starts Slurm and gives alice all of it. Returns the start of an srun command in that
    allocation, which needs the variable that conf() sets, or None if Slurm is not installed."""
    if not shutil.which("salloc"):
        return None
    folder = lab.directory / "slurm"
    folder.mkdir()
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    (folder / "slurm.conf").write_text(
        "ClusterName=lab\nSlurmctldHost=head\nSlurmUser=root\n"
        "ProctrackType=proctrack/linuxproc\nTaskPlugin=task/none\n"
        "SelectType=select/cons_tres\nSelectTypeParameters=CR_CPU\n"
        "SlurmdParameters=config_overrides\n"
        "StateSaveLocation=/tmp/slurmctld\nSlurmdSpoolDir=/tmp/slurmd\n"
        "SlurmctldPidFile=/tmp/slurmctld.pid\nSlurmdPidFile=/tmp/slurmd.pid\n"
        f"NodeName=n[1-{hosts}] CPUs={slots}\nPartitionName=all Nodes=ALL Default=YES State=UP\n"
    )
    for host in ["head", *(f"n{i + 1}" for i in range(hosts))]:
        daemon = "slurmctld" if host == "head" else "slurmd"
        start = f"mkdir -p /tmp/{daemon} && /usr/sbin/{daemon} 2>/tmp/log"
        lab.on(host, "sh", "-c", f"{conf(lab)}; {start}")
    salloc = f"salloc --no-shell -N {hosts} -n {hosts * slots} 2>&1"
    said = lab.on("n1", "sh", "-c", f"{conf(lab)}; {salloc}", user="alice")
    granted = re.search(r"Granted job allocation (\d+)", said)
    if not granted:
        raise Failure(f"salloc: {said}")
    return f"srun --jobid {granted[1]}"


@contextmanager
def lab_beside(bench: Bench, hosts: int, slots: int) -> Iterator[tuple[Lab, str | None]]:
    """A lab with qtether's PE "tether", and what start_slurm() returns for it."""
    with bench.lab(hosts, slots=slots) as lab:
        lab.add_qtether_pe("tether")
        yield lab, start_slurm(lab, hosts, slots)


def conf(lab: Lab) -> str:
    """A line of shell that points Slurm's commands at the lab."""
    return f"export SLURM_CONF={lab.directory}/slurm/slurm.conf"
