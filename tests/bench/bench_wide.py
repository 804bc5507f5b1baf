"""MPI hello with 256 ranks on 32 hosts beside srun, and the bytes that it puts on the links."""

import math

import slurm
from bench_run import OURS, PLUGINS
from harness import Bench, Lab, require
from hello import MPIS, build_hello, checked

SPEED = True
SLOTS = 8

# Up to the default fan-out, every link has one end in the leader.
TIMED = """\
on_links() {
    ss -Htinp | awk '/qtether-leader/ { getline; print }' |
        grep -oE 'bytes_(sent|received):[0-9]+' | awk -F: '{ sum += $2 } END { print sum }'
}
timed() {
    local bytes=$(on_links) began=$EPOCHREALTIME
    "$@"
    echo "$began $EPOCHREALTIME $(($(on_links) - bytes))"
}
"""


def hello(bench: Bench, lab: Lab, hosts: int, srun: str | None, mpi: str) -> None:
    """Each is run once, since the ranks alone keep two cores busy for many seconds."""
    few = hosts // 4

    def timed(name: str, start: str, count: int) -> str:
        command = f"{start} -N {count} -n {count * SLOTS} mpi/hello.{mpi}"
        return f"timed {lab.script(name, checked(command, count, count * SLOTS))}\n"

    script = f"{slurm.conf(lab)}\n{TIMED}{OURS} true\n"
    script += timed("few", OURS, few) + timed("ours", OURS, hosts)
    if srun:
        script += timed("srun", f"{srun} --mpi={PLUGINS[mpi]}", hosts)
    lines = lab.job(script, "-pe", "tether", str(hosts * SLOTS)).splitlines()
    runs = [(1000 * (float(b) - float(a)), int(c)) for a, b, c in map(str.split, lines)]

    times = bench.table(f"{MPIS[mpi]} hello, {hosts * SLOTS} ranks on {hosts} hosts", "ms")
    times.add(OURS, [runs[1][0]])
    if srun:
        times.add(slurm.SRUN, [runs[2][0]])
    else:
        times.not_run(slurm.SRUN, slurm.ABSENT)
    bench.at_least(f"wide {MPIS[mpi]}: times as fast as srun", times.ratio(slurm.SRUN), 1.5)

    data = bench.table(f"{MPIS[mpi]} hello: data on all links", "KiB")
    for count, (_, size) in zip((few, hosts), runs[:2], strict=True):
        require(size, "ss shows no link of the leader")
        data.add(f"{count * SLOTS} ranks on {count} hosts", [size / 1024])
    allowed = hosts * math.log(hosts) / (few * math.log(few))
    what = f"wide {MPIS[mpi]}: growth of data, by ranks times log hosts"
    bench.at_most(what, data.ratio(data.rows[1].variant), allowed)


def run(bench: Bench) -> None:
    hosts = bench.size(32, 8)
    with slurm.lab_beside(bench, hosts, SLOTS) as (lab, srun):
        build_hello(lab)
        for mpi in MPIS:
            hello(bench, lab, hosts, srun, mpi)
