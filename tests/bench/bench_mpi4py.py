"""mpi4py's own test suite on two hosts, under qtether run and under the stock mpirun.

QTETHER_BENCH_MPI4PY names the source tree of the release that Debian's python3-mpi4py has.
"""

import os
import re
import shutil
from collections import Counter
from pathlib import Path

from harness import Bench, Lab, require

OURS = "qtether run"
STOCK = "mpirun"
LAUNCHERS = {
    OURS: "qtether run --rule round_robin",
    STOCK: "mpirun.openmpi --map-by node --bind-to none",
}
POOLS = "demo/futures/test_futures.py"  # it skips its pools if it has more than one rank
OUTCOMES = ("passed", "skipped", "failed")

# Writes "TEST OUTCOME" as each test ends, so that one which takes its rank down spoils no other.
RANK = """
import os, runpy, sys, tempfile, unittest
import mpi4py.MPI


class Result(unittest.TextTestResult):
    def startTest(self, test):
        super().startTest(test)
        self.before = len(self.errors) + len(self.failures), len(self.skipped)
        print(f"{log}:{test.id()}", "failed", file=record)

    def stopTest(self, test):
        if len(self.errors) + len(self.failures) == self.before[0]:
            skipped = len(self.skipped) > self.before[1]
            print(f"{log}:{test.id()}", "skipped" if skipped else "passed", file=record)
        super().stopTest(test)


path, log = os.path.abspath(sys.argv[1]), sys.argv[2]
record = open(f"{log}.{os.environ['PMIX_RANK']}", "w", buffering=1)
sys.modules.update(cupy=None, numba=None)  # or the spawns are skipped
tempfile.tempdir = os.path.expanduser("~/tmp")
unittest.TextTestRunner.resultclass = Result
sys.argv, sys.path[0] = [path], os.path.dirname(path)
runpy.run_path(path, run_name="__main__")
"""


def outcomes(lab: Lab, launcher: str, files: list[str]) -> dict[str, str]:
    """Each test's worst outcome on any rank. A file whose launch fails counts as a failure too."""
    results = lab.home / "results"
    shutil.rmtree(results, ignore_errors=True)
    (lab.home / "rank.py").write_text(RANK)
    said = lab.job(
        "mkdir -p results tmp\n"
        "export OMPI_MCA_mpi_yield_when_idle=1 MPI4PY_FUTURES_MAX_WORKERS=2\n"
        f"for file in {' '.join(files)}; do\n"
        "    log=results/${file##*/}\n"
        f"    [ $file = {POOLS} ] && ranks=1 || ranks=2\n"
        f"    timeout -k 5 300 {launcher} -n $ranks /usr/bin/python3 rank.py $file $log \\\n"
        "        >$log.out 2>&1 || echo $file\n"
        "done\n",
        "-pe", "rr", "12", timeout=7200,
    )
    found = dict.fromkeys(said.split(), "failed")
    for record in results.iterdir():
        if re.search(r"\.\d+$", record.name):
            for test, outcome in dict(map(str.split, record.read_text().splitlines())).items():
                found[test] = max(outcome, found.get(test, outcome), key=OUTCOMES.index)
    return found


def run(bench: Bench) -> None:
    tables = {outcome: bench.table(f"mpi4py's tests that {outcome}", "") for outcome in OUTCOMES}
    source = os.environ.get("QTETHER_BENCH_MPI4PY")
    if not source:
        tables["passed"].not_run(OURS, "QTETHER_BENCH_MPI4PY is not set")
        return
    every = sorted(f"test/{path.name}" for path in Path(source).glob("test/test_*.py"))
    files = ["test/test_dynproc.py"] if bench.quick else [*every, POOLS]
    with bench.lab(2, slots=6) as lab:
        for folder in ("test", "demo/futures"):
            shutil.copytree(Path(source) / folder, lab.home / folder)
        found = {name: outcomes(lab, launcher, files) for name, launcher in LAUNCHERS.items()}
    for name, its in found.items():
        for outcome, table in tables.items():
            table.add(name, [Counter(its.values())[outcome]])
    worse = [test for test, outcome in found[STOCK].items()
             if outcome == "passed" and found[OURS].get(test) != "passed"]
    worse += [test for test, outcome in found[OURS].items()
              if outcome == "failed" and found[STOCK].get(test) != "failed" and test not in worse]
    require(not worse, f"these fail only under {OURS}: {' '.join(worse)}")
