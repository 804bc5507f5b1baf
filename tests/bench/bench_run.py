"""qtether run beside srun on the same hosts, and beside mpirun over the real qrsh."""

import shutil

from harness import Bench, Lab, Table, require

SLOTS = 4
MPIS = {"openmpi": ("Open MPI", "pmix"), "mpich": ("MPICH", "pmi2")}
SRUN = "srun, in a Slurm allocation"
MPIRUN = "mpirun over qrsh -inherit, builtin"


def start_slurm(lab: Lab, hosts: int) -> str:
    """Starts Slurm inside the lab. Returns the start of a command that runs in an allocation."""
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
        f"NodeName=n[1-{hosts}] CPUs={SLOTS}\nPartitionName=all Nodes=ALL Default=YES State=UP\n"
    )
    conf = f"SLURM_CONF={folder}/slurm.conf"
    for host in ["head", *(f"n{i + 1}" for i in range(hosts))]:
        daemon = "slurmctld" if host == "head" else "slurmd"
        lab.on(host, "sh", "-c", f"mkdir -p /tmp/{daemon} && {conf} /usr/sbin/{daemon} 2>/tmp/log")
    return f"env {conf} salloc --quiet -N {hosts} -n {hosts * SLOTS}"


def checked(lab: Lab, command: str, hosts: int, ranks: int) -> str:
    """A command that runs COMMAND and fails unless its lines name RANKS ranks on HOSTS hosts."""
    (lab.home / "checked.bash").write_text(
        f"set -o pipefail\n{command} | awk '{{ hosts += !seen[$NF]++ }}"
        f" END {{ exit NR != {ranks} || hosts != {hosts} }}'\n"
    )
    return "bash checked.bash"


def add_srun(
    table: Table, lab: Lab, salloc: str | None, command: str, runs: int, before: str = ":"
) -> None:
    if salloc is None:
        table.not_run(SRUN, "slurm-wlm is not installed")
        return
    (lab.home / "slurm.bash").write_text(
        f"set -e\n{before}\n"
        f'hyperfine -N --warmup 1 --runs {runs} --export-json times.json "{command}" >&2\n'
        "jq '.results[0].times[] * 1000' times.json\n"
    )
    output = lab.on("n1", "sh", "-c", f"cd && {salloc} bash slurm.bash", user="alice")
    table.add(SRUN, [float(line) for line in output.split()])


def plain(bench: Bench, lab: Lab, hosts: int, salloc: str | None) -> None:
    ranks, runs = hosts * SLOTS, bench.size(40, 3)
    table = bench.table(f"{ranks} ranks of true on {hosts} linked hosts", "ms")
    check = checked(lab, "qtether run hostname", hosts, ranks)
    times = lab.time_in_job("qtether run true", runs, "-pe", "tether", str(ranks), before=check)
    table.add("qtether run", times)
    add_srun(table, lab, salloc, "srun true", runs, checked(lab, "srun hostname", hosts, ranks))
    ratio = table.ratio(SRUN)
    if ratio is not None and not bench.quick:
        require(ratio >= 3, f"only {ratio:.1f} times as fast as srun, not 3")


def hello(bench: Bench, lab: Lab, hosts: int, salloc: str | None, mpi: str) -> None:
    (name, plugin), runs = MPIS[mpi], bench.size(10, 2)
    table = bench.table(f"{name} hello on {hosts} hosts, without mpirun", "ms")

    def timed(start: str) -> str:
        return checked(lab, f"{start} mpi/hello.{mpi}", hosts, hosts)

    for variant, start, pe in (
        ("qtether run", "qtether run", "tether"),
        (MPIRUN, f"mpirun.{mpi} -n {hosts}", "rr"),
    ):
        table.add(variant, lab.time_in_job(timed(start), runs, "-pe", pe, str(hosts)))
    add_srun(table, lab, salloc, timed(f"srun --mpi={plugin} -N {hosts} -n {hosts}"), runs)
    require(bench.quick or (table.ratio(MPIRUN) or 0) > 1, f"no faster than {name}'s own mpirun")


def run(bench: Bench) -> None:
    hosts = bench.size(8, 2)
    with bench.lab(hosts, slots=SLOTS) as lab:
        lab.build_mpi()
        lab.add_qtether_pe("tether")
        salloc = start_slurm(lab, hosts) if shutil.which("salloc") else None
        for mpi in MPIS:
            hello(bench, lab, hosts, salloc, mpi)
        plain(bench, lab, hosts, salloc)
