"""A pipeline of MPI, GPU and small tasks on blocks, through a qdel and a SIGKILL of the farm.

tests/lab/pipeline.py runs and checks it: on Grid Engine, and on the OpenPBS that PBS_EXEC names.
"""

import json
import os
import sys

from harness import TESTS, Bench, Lab, capture

HOSTS, SLOTS, GPUS, GPU_HOSTS = 8, 4, "2", "n7,n8"
SEED = os.environ.get("PIPELINE_SEED", "1")


def measure(bench: Bench, title: str, lab: Lab, tool: str) -> None:
    directory = str(lab.home / "pipeline")
    command = [str(TESTS / "lab" / tool)]
    capture([*command, "gpus", GPUS, GPU_HOSTS], env=lab.env)
    capture([*command, "on", "head", "-u", "alice", "mkdir", directory], env=lab.env)
    counts = capture(
        [sys.executable, str(TESTS / "lab" / "pipeline.py"), tool, directory,
         str(bench.size(2000, 100)), SEED, "--max-blocks", "4", "--idle-timeout", "10s",
         "--scheduler", "pbs" if tool == "pbslab" else "gridengine"],
        timeout=3600, env=lab.env,
    )
    for what, count in json.loads(counts).items():
        bench.table(f"the pipeline on {title}: {what}", "count").add("qtether", [count])


def on_pbs(bench: Bench) -> None:
    lab = Lab(f"qt-bench-{os.getpid()}", SLOTS)
    pbslab = str(TESTS / "lab" / "pbslab")
    try:
        capture([pbslab, "up", str(HOSTS)], env=lab.env)
        measure(bench, "PBS", lab, "pbslab")
    finally:
        capture([pbslab, "down"], env=lab.env)


def run(bench: Bench) -> None:
    with bench.lab(HOSTS, slots=SLOTS) as lab:
        lab.add_qtether_pe("tether")
        lab.gelab("pe", "pairs", "2")
        lab.gelab("pe", "smp", "$pe_slots")
        measure(bench, "Grid Engine", lab, "gelab")
    if os.environ.get("PBS_EXEC"):
        on_pbs(bench)
    else:
        table = bench.table("the pipeline on PBS", "count")
        table.not_run("qtether", "PBS_EXEC does not name an installed OpenPBS")
