"""Many bytes: one task's stdout, labelled lines from many ranks, and a program for all hosts."""

import slurm
from bench_launch import CONTROL_MASTER, OURS, SSH, STARTS
from harness import Bench, Lab

SPEED = True
SLOTS = 4

RUN = "qtether run"
SBCAST = "sbcast, in a Slurm allocation"


def throughput(bench: Bench, lab: Lab, pe: tuple[str, ...]) -> None:
    """The timed runs count their bytes. Before them, random data is compared byte for byte."""
    mib = bench.size(1024, 32)
    table = bench.table(f"{mib} MiB through stdout", "MiB/s")
    starts = {OURS: STARTS[OURS], SSH: STARTS[SSH], "a pipe, on the same host": ""}
    before = f"export slave\n{CONTROL_MASTER}head -c {mib // 8}M /dev/urandom >random\n"
    before += "".join(f"{start} cat $PWD/random | cmp - random\n" for start in starts.values())
    commands = {
        variant: lab.script(
            f"read{i}", f"count=$({start} head -c {mib}M /dev/zero | wc -c)\n"
            f"((count == {mib << 20}))"
        )
        for i, (variant, start) in enumerate(starts.items())
    }
    for variant, times in lab.take_turns(commands, bench.size(5, 2), *pe, before=before).items():
        table.add(variant, [mib / ms * 1000 for ms in times])
    bench.at_least("stdout: times as fast as ssh", table.quotient(OURS, SSH), 2)


def labelled(bench: Bench, lab: Lab, pe: tuple[str, ...], hosts: int, srun: str | None) -> None:
    """The timed runs count their lines, of which srun cuts a few in two. Before them, ours must
    all come whole and in order."""
    ranks, each = hosts * SLOTS, bench.size(20_000, 1000)
    table = bench.table(f"{each:,} labelled lines of 80 bytes from each of {ranks} ranks", "ms")
    (lab.home / "lines").write_text("".join(f"{i:079}\n" for i in range(each)))
    starts = {RUN: RUN, **({slurm.SRUN: f"{srun} -N {hosts} -n {ranks}"} if srun else {})}
    in_order = (
        "awk 'length($2) != 79 || $2 + 0 != next_of[$1]++ { bad = 1 }"
        f" END {{ exit bad || NR != {ranks * each} }}'"
    )
    commands = {
        variant: lab.script(f"label{i}", f"(($({start} -l cat lines | wc -l) >= {ranks * each}))")
        for i, (variant, start) in enumerate(starts.items())
    }
    before = f"{slurm.conf(lab)}\n{RUN} -l cat lines | {in_order}"
    table.add_all(lab.take_turns(commands, bench.size(2, 1), *pe, before=before))
    if not srun:
        table.not_run(slurm.SRUN, slurm.ABSENT)
    bench.at_least("labelled lines: times as fast as srun -l", table.ratio(slurm.SRUN), 5)


def bcast(bench: Bench, lab: Lab, pe: tuple[str, ...], hosts: int, srun: str | None) -> None:
    """qtether also runs its copies and removes them, which sbcast does not."""
    mb = bench.size(200, 8)
    table = bench.table(f"a program of {mb} MB to {hosts} hosts", "ms")
    before = (
        f"{slurm.conf(lab)}\n"
        f"{{ echo '#!/bin/sh'; echo '[ -z \"$1\" ] || cmp \"$0\" \"$1\"; exit'\n"
        f"head -c {mb}MB /dev/urandom; }} >large\n"
        f"chmod +x large\n{RUN} --per-host 1 --bcast ./large large"
    )
    commands = {RUN: f"{RUN} --per-host 1 --bcast ./large"}
    if srun:
        commands[SBCAST] = f"{srun.replace('srun', 'sbcast')} --force large /tmp/large"
    commands["cp, once for each host"] = lab.script(
        "copy",
        f"seq {hosts} | xargs -P2 -I@ cp --reflink=never large $TMPDIR/copy@; rm $TMPDIR/copy*",
    )
    table.add_all(lab.take_turns(commands, 1, *pe, before=before))
    if not srun:
        table.not_run(SBCAST, slurm.ABSENT)
    bench.at_least("--bcast: times as fast as sbcast", table.ratio(SBCAST), 2)


def run(bench: Bench) -> None:
    hosts = bench.size(8, 2)
    pe = ("-pe", "tether", str(hosts * SLOTS))
    with slurm.lab_beside(bench, hosts, SLOTS) as (lab, srun):
        lab.gelab("sshd", *(f"n{i + 1}" for i in range(hosts)))
        throughput(bench, lab, pe)
        labelled(bench, lab, pe, hosts, srun)
        bcast(bench, lab, pe, hosts, srun)
