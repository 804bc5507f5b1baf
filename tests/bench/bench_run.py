"""qtether run beside srun on the same hosts, and beside mpirun over the real qrsh."""

import slurm
from harness import Bench, Lab
from hello import MPIS, build_hello, checked

SPEED = True
SLOTS = 4

OURS = "qtether run"
MPIRUN = "mpirun over qrsh -inherit, builtin"
PLUGINS = {"openmpi": "pmix", "mpich": "pmi2"}


def plain(bench: Bench, lab: Lab, hosts: int, srun: str | None) -> None:
    ranks = hosts * SLOTS
    table = bench.table(f"{ranks} ranks of true on {hosts} linked hosts", "ms")
    starts = {OURS: OURS, **({slurm.SRUN: f"{srun} -N {hosts} -n {ranks}"} if srun else {})}
    checks = [checked(f"{start} hostname", hosts, ranks) for start in starts.values()]
    table.add_all(lab.take_turns(
        {variant: f"{start} true" for variant, start in starts.items()}, bench.size(40, 3),
        "-pe", "tether", str(ranks), before="\n".join([slurm.conf(lab), *checks]),
    ))
    if not srun:
        table.not_run(slurm.SRUN, slurm.ABSENT)
    bench.at_least(f"run, {ranks} ranks: times as fast as srun", table.ratio(slurm.SRUN), 10)


def many(bench: Bench, lab: Lab, hosts: int, srun: str | None) -> None:
    """srun's rate is taken from fewer steps, since it would need minutes for them all."""
    slots = hosts * SLOTS
    table = bench.table(f"steps of one rank, {slots} at a time", "steps a second")
    starts = {OURS: (f"{OURS} -n 1", bench.size(1000, 20))}
    if srun:
        starts[slurm.SRUN] = (f"{srun} --exact -N 1 -n 1", bench.size(96, 8))
    commands = {
        variant: lab.script(
            f"many{i}",
            f"(($(seq {steps} | xargs -P {slots} -n 1 {start} echo | wc -l) == {steps}))",
        )
        for i, (variant, (start, steps)) in enumerate(starts.items())
    }
    times = lab.take_turns(commands, 1, "-pe", "tether", str(slots), before=slurm.conf(lab))
    for variant, (_, steps) in starts.items():
        table.add(variant, [steps / ms * 1000 for ms in times[variant]])
    if not srun:
        table.not_run(slurm.SRUN, slurm.ABSENT)
    bench.at_least("one-rank steps: times as fast as srun", table.quotient(OURS, slurm.SRUN), 15)


def hello(bench: Bench, lab: Lab, hosts: int, srun: str | None, mpi: str) -> None:
    table = bench.table(f"{MPIS[mpi]} hello on {hosts} hosts, without mpirun", "ms")

    def timed(name: str, start: str) -> str:
        return lab.script(name, checked(f"{start} mpi/hello.{mpi}", hosts, hosts))

    commands = {OURS: timed("ours", OURS)}
    if srun:
        commands[slurm.SRUN] = timed("srun", f"{srun} --mpi={PLUGINS[mpi]} -N {hosts} -n {hosts}")
    table.add_all(lab.take_turns(
        commands, bench.size(10, 2), "-pe", "tether", str(hosts), before=slurm.conf(lab)
    ))
    if not srun:
        table.not_run(slurm.SRUN, slurm.ABSENT)
    mpirun = timed("mpirun", f"mpirun.{mpi} -n {hosts}")
    table.add(MPIRUN, lab.time_in_job(mpirun, bench.size(5, 1), "-pe", "rr", str(hosts)))
    bench.at_least(f"run, {MPIS[mpi]}: times as fast as srun", table.ratio(slurm.SRUN), 1)
    bench.at_least(f"run, {MPIS[mpi]}: times as fast as mpirun", table.ratio(MPIRUN), 1)


def run(bench: Bench) -> None:
    hosts = bench.size(8, 2)
    with slurm.lab_beside(bench, hosts, SLOTS) as (lab, srun):
        build_hello(lab)
        for mpi in MPIS:
            hello(bench, lab, hosts, srun, mpi)
        plain(bench, lab, hosts, srun)
        many(bench, lab, hosts, srun)
