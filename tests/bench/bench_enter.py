"""Entering a running job from the login host, and getting a job with qtether alloc."""

import json

from harness import Bench, Lab, require

OURS = "qtether run --job"
QRSH = "JOB_ID=N qrsh -inherit -nostdin"


def time_on_head(lab: Lab, command: str, runs: int) -> list[float]:
    hyperfine = ("hyperfine", "-N", "--style", "none", "--export-json", "times.json")
    lab.on("head", *hyperfine, "--warmup", "1", "--runs", str(runs), command, user="alice")
    times = json.loads((lab.home / "times.json").read_text())["results"][0]["times"]
    return [1000 * seconds for seconds in times]


def enter(bench: Bench, lab: Lab, pe: tuple[str, ...]) -> None:
    script = "touch up; until [ -e over ]; do sleep 1; done"
    job = lab.gelab(
        "on", "head", "-u", "alice", "qsub", "-terse", "-cwd", "-masterq", "all.q@n1", *pe,
        text=script,
    ).strip()
    wait = "until [ -e up ]; do sleep 0.1; done"
    lab.on("head", "timeout", "120", "sh", "-c", wait, user="alice")
    starts = {
        OURS: f"qtether run --job {job} -w n2",
        QRSH: f"env JOB_ID={job} SGE_TASK_ID=undefined"
        " /usr/lib/gridengine/qrsh -inherit -nostdin n2",
    }
    samples: dict[str, list[float]] = {variant: [] for variant in starts}
    for variant, start in starts.items():
        host = lab.on("head", *start.split(), "hostname", user="alice")
        require(host == "n2\n", f"{variant} ran on {host}")
    for _ in range(bench.size(5, 1)):
        for variant, start in starts.items():
            samples[variant] += time_on_head(lab, f"{start} true", 20 if variant == OURS else 2)
    (lab.home / "over").touch()
    table = bench.table("true on a job's second host, from the login host", "ms")
    table.add_all(samples)
    bench.at_least("entering: times as fast as qrsh -inherit", table.ratio(QRSH), 10)


def allocate(bench: Bench, lab: Lab, pe: tuple[str, ...]) -> None:
    table = bench.table("true in a new job, from the login host", "ms")
    options = " ".join(pe)
    for variant, command in {
        "qtether alloc": f"qtether alloc {options} -- true",
        "qrsh": f"/usr/lib/gridengine/qrsh -now n -nostdin {options} true",
    }.items():
        table.add(variant, time_on_head(lab, command, bench.size(8, 2)))


def run(bench: Bench) -> None:
    hosts = bench.size(8, 2)
    with bench.lab(hosts) as lab:
        lab.add_qtether_pe("tether")
        enter(bench, lab, ("-pe", "tether", str(4 * hosts)))
        allocate(bench, lab, ("-pe", "rr", str(hosts)))
