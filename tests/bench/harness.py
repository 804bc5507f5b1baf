"""What a benchmark works with: a lab to run in, and a place for its samples.

A benchmark is a file bench_NAME.py in this folder with a docstring and a function
run(bench: Bench) -> None. It checks what it measures with require(), so that a fast
wrong answer is a failure and not a figure.
"""

import json
import os
import shlex
import statistics
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent


class Failure(Exception):
    """A benchmark could not run, or what it measured was wrong."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise Failure(message)


def capture(
    command: Sequence[str], text: str = "", timeout: float = 900,
    env: Mapping[str, str] | None = None,
) -> str:
    """The output of COMMAND, which reads TEXT and must succeed."""
    try:
        done = subprocess.run(
            command, input=text, capture_output=True, text=True, timeout=timeout, env=env
        )
    except subprocess.TimeoutExpired as late:
        raise Failure(f"{shlex.join(command)}: no end after {timeout} s") from late
    said = (done.stdout + done.stderr)[-2000:]
    require(done.returncode == 0, f"{shlex.join(command)}: exit {done.returncode}\n{said}")
    return done.stdout


class Lab:
    """A running Grid Engine lab. Jobs are alice's, and run in her home."""

    def __init__(self, name: str, slots: int) -> None:
        self.directory = Path("/var/tmp") / name
        self.home = self.directory / "home" / "alice"
        self.env = {
            **os.environ, "LAB_NAME": name, "LAB_DIR": str(self.directory), "LAB_SLOTS": str(slots)
        }

    def gelab(self, *args: str, text: str = "", timeout: float = 900) -> str:
        return capture([str(TESTS / "lab" / "gelab"), *args], text, timeout, self.env)

    def on(self, host: str, *command: str, user: str | None = None) -> str:
        return self.gelab("on", host, *(["-u", user] if user else []), *command)

    def add_qtether_pe(self, name: str, rule: str = "$round_robin", *install: str) -> None:
        """A new PE with qtether's hooks. The lab's rr and fill stay without, for comparison."""
        self.gelab("pe", name, rule)
        self.on("head", "qtether", "install", "gridengine", "--pe", name, *install)
        self.gelab("sync")

    def build_mpi(self) -> None:
        """Puts the programs of tests/mpi in mpi/ under the home directory."""
        capture([str(TESTS / "mpi" / "build"), str(self.home / "mpi")])

    def job(self, script: str, *qsub: str, timeout: float = 900) -> str:
        """Runs SCRIPT under bash -e as a job, which must succeed, and returns its stdout."""
        out, err = self.home / "bench.out", self.home / "bench.err"
        out.unlink(missing_ok=True)
        err.unlink(missing_ok=True)
        try:
            self.gelab(
                "on", "head", "-u", "alice", "qsub", "-sync", "y", "-cwd", "-N", "bench",
                "-o", out.name, "-e", err.name, *qsub,
                text="#!/bin/bash\nset -e -o pipefail\n" + script, timeout=timeout,
            )
        except Failure as failure:
            said = "".join(f.read_text()[-2000:] for f in (out, err) if f.exists())
            raise Failure(f"{failure}\n{said}") from failure
        return out.read_text()

    def time_in_job(
        self, command: str, runs: int, *qsub: str, before: str = "", warmup: int = 1
    ) -> list[float]:
        """Milliseconds for each of RUNS runs of COMMAND, in one job and without a shell.

        Every run must exit 0. BEFORE is a script that runs first; COMMAND may use its
        variables. $slave names a host of the job other than the master.
        """
        output = self.job(
            'slave=$(awk "NR == 2 { print \\$1 }" "$PE_HOSTFILE")\n'
            f"{{ {before or ':'}\n}} >&2\n"
            f'hyperfine -N --warmup {warmup} --runs {runs} --export-json times.json "{command}" >&2'
            "\ncat times.json\n",
            *qsub,
        )
        return [1000 * seconds for seconds in json.loads(output)["results"][0]["times"]]


@dataclass
class Row:
    variant: str
    samples: list[float]
    not_run: str | None = None

    @property
    def median(self) -> float:
        return statistics.median(self.samples)


@dataclass
class Table:
    """One piece of work, done in several ways. Ratios are to the first row."""

    title: str
    unit: str
    rows: list[Row] = field(default_factory=list)

    def add(self, variant: str, samples: Sequence[float]) -> None:
        require(samples, f"{self.title}: no samples for {variant}")
        self.rows.append(Row(variant, list(samples)))

    def not_run(self, variant: str, reason: str) -> None:
        self.rows.append(Row(variant, [], reason))

    def ratio(self, variant: str) -> float | None:
        first = self.rows[0]
        row = next(row for row in self.rows if row.variant == variant)
        if not row.samples or not first.samples or first.median == 0:
            return None
        return row.median / first.median


class Bench:
    def __init__(self, quick: bool) -> None:
        self.quick = quick
        self.tables: list[Table] = []

    def size(self, full: int, quick: int) -> int:
        """FULL, or QUICK under --quick, which only shows that a benchmark works."""
        return quick if self.quick else full

    def table(self, title: str, unit: str) -> Table:
        self.tables.append(Table(title, unit))
        return self.tables[-1]

    @contextmanager
    def lab(self, hosts: int, transport: str = "builtin", slots: int = 4) -> Iterator[Lab]:
        lab = Lab(f"qt-bench-{os.getpid()}", slots)
        try:
            lab.gelab("up", str(hosts), transport)
            yield lab
        finally:
            lab.gelab("down")
