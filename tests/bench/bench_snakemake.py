"""A Snakemake pipeline of 500 short jobs: through a farm, with one qsub a job, and its own limit.

Snakemake starts a Python for each job, and looks for ended jobs every 10 s. Two rows show what that
costs with no cluster at all. In one, xargs runs the job scripts on as many slots as the lab has. In
the other, submitting only makes the job's output, and every status is "success". All rows have the
rates and the scheduler of qtether's profile.
"""

import os
import time

from harness import TESTS, Bench, Lab, capture, require

HOSTS, SLOTS = 2, 4
FARM = "qtether farm --submit, by the profile"
QSUB = "one qsub a job"
XARGS = "no cluster: xargs runs the job scripts"

SNAKEFILE = """
rule all:
    input: expand("second.{n}", n=range(int(config["samples"])))
    output: "all"
    shell: "cat {input} >{output}"
rule first:
    output: "first.{n}"
    shell: "echo {wildcards.n} >{output}"
rule second:
    input: "first.{n}"
    output: "second.{n}"
    shell: "cp {input} {output}"
localrules: all
"""

NO_OP = r"""#!/bin/sh
echo "${1#*.}" >"$1"
echo 1
"""

OPTIONS = (
    "--jobs 1000 --max-jobs-per-second 1000 --max-status-checks-per-second 1000 --scheduler greedy"
)


def variants(profile: str) -> dict[str, str]:
    """Scripts, in which $snakemake is the command with its common arguments."""
    return {
        QSUB: f"$snakemake {OPTIONS} --cluster 'qsub -terse -V -cwd -j y -o /dev/null'",
        FARM: f"""
            export QTETHER_JOURNAL=$PWD/journal
            qtether farm --submit --keep-open --detach --journal journal --max-blocks 1 \\
                --block-slots {HOSTS * SLOTS}
            trap 'qtether farm drain --journal journal && qtether farm wait --journal journal' EXIT
            $snakemake --profile {profile}""",
        XARGS: f"""
            exec 7> >(xargs -d '\\n' -n 1 -P {HOSTS * SLOTS} sh >/dev/null 2>&1)
            $snakemake {OPTIONS} --cluster "echo >/proc/$$/fd/7" """,
        "no cluster and no jobs: submit and status do nothing": f"""
            $snakemake {OPTIONS} --cluster 'sh ../no-op {{output}}' \\
                --cluster-status 'echo success #'""",
    }


def seconds(lab: Lab, folder: str, script: str, samples: int, quick: bool) -> float:
    """Under CI=true, Snakemake looks for ended jobs every second."""
    began = time.monotonic()
    lab.gelab(
        "on", "head", "-u", "alice", "bash", "-e", timeout=7200,
        text=f"""
            . ./tools.sh && export CI={str(quick).lower()} && mkdir {folder} && cd {folder}
            snakemake="snakemake --config samples={samples} --snakefile ../Snakefile"
            {{ {script}
            }} </dev/null""",
    )
    spent = time.monotonic() - began
    result = (lab.home / folder / "all").read_text().split()
    require(result == [str(n) for n in range(samples)], f"wrong result in {folder}")
    return spent


def run(bench: Bench) -> None:
    samples = bench.size(250, 2)
    table = bench.table(f"{2 * samples} Snakemake jobs in two stages on {HOSTS * SLOTS} slots", "s")
    profile = os.environ["QTETHER_PREFIX"] + "/share/qtether/snakemake"
    with bench.lab(HOSTS, slots=SLOTS) as lab:
        (lab.home / "tools.sh").write_text(capture([str(TESTS / "lab" / "workflow_tools")]))
        (lab.home / "Snakefile").write_text(SNAKEFILE)
        (lab.home / "no-op").write_text(NO_OP)
        for number, (variant, script) in enumerate(variants(profile).items()):
            table.add(variant, [seconds(lab, f"run{number}", script, samples, bench.quick)])
    bench.at_least("times faster than one qsub a job", table.quotient(QSUB, FARM), 5)
    bench.at_most("the farm's time over that with no cluster", table.quotient(FARM, XARGS), 1.25)
