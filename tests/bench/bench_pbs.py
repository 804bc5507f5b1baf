"""One remote command on a linked host of a real OpenPBS, which PBS_EXEC must name."""

import json
import os

from harness import TESTS, Bench, Lab, Table, capture, require

REAL = "pbs_tmrsh"


def pbslab(lab: Lab, *args: str, text: str = "") -> str:
    return capture([str(TESTS / "lab" / "pbslab"), *args], text, env=lab.env)


def time_in_job(lab: Lab, start: str, runs: int) -> list[float]:
    """Milliseconds for each launch of true on n2. The real pbs_tmrsh relays no output."""
    for name in ("where", "times.json"):
        (lab.home / name).unlink(missing_ok=True)
    pbslab(
        lab, "on", "head", "-u", "alice", "qsub", "-W", "block=true", "-N", "bench",
        "-l", "select=1:host=n1+1:host=n2",
        text=f"set -e\n{start} n2 /bin/sh -c 'hostname >where'\n"
        f"hyperfine -N --warmup 1 --runs {runs} --export-json times.json '{start} n2 /bin/true'\n",
    )
    require((lab.home / "where").read_text() == "n2\n", f"{start} did not run on n2")
    results = json.loads((lab.home / "times.json").read_text())["results"]
    return [1000 * seconds for seconds in results[0]["times"]]


def measure(bench: Bench, table: Table) -> None:
    lab = Lab(f"qt-bench-{os.getpid()}", 4)
    shim = f"{os.environ['QTETHER_PREFIX']}/libexec/qtether/shims/pbs_tmrsh"
    try:
        pbslab(lab, "up", "2")
        table.add("qtether", time_in_job(lab, shim, bench.size(300, 20)))
        real = f"{os.environ['PBS_EXEC']}/bin/pbs_tmrsh"
        table.add(REAL, time_in_job(lab, real, bench.size(100, 5)))
    finally:
        pbslab(lab, "down")


def run(bench: Bench) -> None:
    table = bench.table("true on a linked host, on PBS", "ms")
    if os.environ.get("PBS_EXEC"):
        measure(bench, table)
    else:
        for variant in ("qtether", REAL):
            table.not_run(variant, "PBS_EXEC does not name an installed OpenPBS")
    bench.at_least("true: times as fast as pbs_tmrsh", table.ratio(REAL), 15)
