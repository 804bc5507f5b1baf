"""The MPI hello program, and commands that check where their ranks ran."""

import shutil

from harness import Lab, require

MPIS = {"openmpi": "Open MPI", "mpich": "MPICH"}

# Without the job's variables, an MPI knows of no other host.
ALONE = "env -i PATH=/usr/bin:/bin HOME=$HOME TMPDIR=$TMPDIR OMPI_MCA_rmaps_base_oversubscribe=1"


def build_hello(lab: Lab) -> None:
    for mpi, name in MPIS.items():
        require(shutil.which(f"mpicc.{mpi}"), f"{name} is not installed")
    lab.build_mpi()


def checked(command: str, hosts: int, ranks: int) -> str:
    """A pipeline that fails unless COMMAND prints RANKS lines, which end in HOSTS names."""
    return (
        f"{command} | awk '{{ hosts += !seen[$NF]++ }}"
        f" END {{ exit NR != {ranks} || hosts != {hosts} }}'"
    )
