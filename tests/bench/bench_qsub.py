"""What the qsub shim and the JSV add to a submission."""

import json
import os
import shlex
from collections.abc import Sequence

from harness import Bench, Lab, require

SPEED = True

# Debian's /usr/bin/qsub is a script that adds time of its own; other sites have the binary.
BINARY = "/usr/lib/gridengine"
WRAPPER = "/usr/bin"
SERIAL = "-h -terse job.sh"
PARALLEL = "-h -terse -pe rr 4 -l h_rt=0:30:0,h_vmem=1G job.sh"
VARIABLES = [f"VARIABLE_{number:03}={'x' * 87}" for number in range(300)]
ROUNDS = 3

OURS, IDLE, NO_JSV = "qtether's JSV", "a JSV that only asks for the variables", "no JSV"
IDLE_JSV = """#!/bin/sh
exec python3 -uIc '
import sys
for line in sys.stdin.buffer:
    if line == b"QUIT\\n":
        break
    if line == b"START\\n":
        sys.stdout.write("SEND ENV\\nSTARTED\\n")
    if line == b"BEGIN\\n":
        sys.stdout.write("RESULT STATE ACCEPT\\n")
'
"""


def submit(
    bench: Bench, lab: Lab, folder: str, *commands: str, variables: Sequence[str] = ()
) -> list[list[float]]:
    """Milliseconds for each command, with FOLDER's qsub as the real one. They take turns."""
    samples: list[list[float]] = [[] for _ in commands]
    for _ in range(bench.size(ROUNDS, 1)):
        lab.on(
            "head", f"PATH={folder}:/usr/bin:/bin", *variables, "hyperfine", "-N", "--warmup", "2",
            "--runs", str(bench.size(15, 5)), "--export-json", "times.json", *commands,
            user="alice",
        )
        results = json.loads((lab.home / "times.json").read_text())["results"]
        for mine, result in zip(samples, results):
            mine.extend(1000 * seconds for seconds in result["times"])
        lab.on("head", f"{BINARY}/qdel", "-u", "alice")
    return samples


def compare(bench: Bench, lab: Lab, title: str, folder: str, job: str) -> tuple[float, float]:
    """The time that the shim adds, and that of a plain qsub."""
    shim = shlex.quote(os.environ["QTETHER_PREFIX"] + "/libexec/qtether/shims/qsub")
    table = bench.table(title, "ms")
    ours, plain = submit(bench, lab, folder, f"{shim} {job}", f"qsub {job}")
    table.add("the shim", ours)
    table.add("plain qsub", plain)
    return table.rows[0].median - table.rows[1].median, table.rows[1].median


def add_group(lab: Lab, name: str, hosts: str) -> None:
    (lab.directory / "group").write_text(f"group_name {name}\nhostlist {hosts}\n")
    lab.on("head", "qconf", "-Ahgrp", "group")


def compare_jsvs(bench: Bench, lab: Lab) -> None:
    serial = bench.table("plain qsub -V of a serial job, with 30 KB of variables", "ms")
    parallel = bench.table("the same of a parallel job", "ms")

    def measure(variant: str) -> None:
        commands = (f"qsub -V {SERIAL}", f"qsub -V {PARALLEL}")
        samples = submit(bench, lab, BINARY, *commands, variables=VARIABLES)
        for table, its in zip((serial, parallel), samples):
            table.add(variant, its)

    measure(NO_JSV)
    idle = lab.directory / "idle-jsv"
    idle.write_text(IDLE_JSV)
    idle.chmod(0o755)
    lab.gelab("set", "jsv_url", str(idle))
    measure(IDLE)
    lab.gelab("set", "jsv_url", "none")
    lab.on("head", "qtether", "install", "gridengine", "--pe", "rr")
    measure(OURS)
    bench.at_most("a serial qsub -V with qtether's JSV: times stock", serial.ratio(OURS), 1.5)


def run(bench: Bench) -> None:
    with bench.lab(2) as lab:
        (lab.home / "job.sh").write_text("#!/bin/sh\n#$ -cwd -j y\nmpirun ./solver\n")
        add_group(lab, "@allhosts", "n1 n2")
        for number in range(4):
            lab.gelab("queue", f"q{number}.q", "@allhosts", "h_rt", f"{number + 1}:00:00")
        said = lab.on("head", "sh", "-c", "! qtether qsub -pe rr 999 job.sh 2>&1", user="alice")
        require("refused" in said, f"the shim does not check: {said}")

        added, _ = compare(bench, lab, "submitting a serial job", BINARY, SERIAL)
        bench.at_most("a serial job: ms added", added, 5)
        added, plain = compare(bench, lab, "submitting a parallel job", BINARY, PARALLEL)
        bench.at_most("a parallel job: plain qsubs added", added / plain, 2)

        add_group(lab, "@big", "n2")
        lab.gelab("queue", "big.q", "@big")
        title = "a parallel job, with more host groups"
        added, plain = compare(bench, lab, title, BINARY, PARALLEL)
        bench.at_most("the same with more host groups", added / plain, 2)
        added, plain = compare(bench, lab, "the same, with Debian's qsub script", WRAPPER, PARALLEL)
        bench.at_most("the same with Debian's script", added / plain, 2)

        compare_jsvs(bench, lab)
