"""What a benchmark works with: a lab to run in, and a place for its samples.

A benchmark is a file bench_NAME.py in this folder with a docstring and a function
run(bench: Bench) -> None. It checks what it measures with require(), so that a fast
wrong answer is a failure and not a figure. It states its targets with at_least() and
at_most(); a miss fails the run but does not stop it. With SPEED = True it belongs to the group
"speed".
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

    def take_turns(
        self, commands: Mapping[str, str], runs: int | Mapping[str, int], *qsub: str,
        before: str = "", rounds: int = 5,
    ) -> dict[str, list[float]]:
        """Milliseconds for RUNS runs of each of COMMANDS, in one job and without a shell.

        The commands take turns in ROUNDS rounds, so that a change in the machine's speed meets
        them all. Each runs once more at first, and every run must exit 0. BEFORE is a script
        that runs first; a command may use its variables. $slave names a host of the job other
        than the master.
        """
        counts = dict.fromkeys(commands, runs) if isinstance(runs, int) else runs
        turns = [
            (name, share, int(turn == 0))
            for turn in range(rounds) for name in commands
            if (share := len(range(turn, counts[name], rounds)))
        ]
        output = self.job(
            'slave=$(awk "NR == 2 { print \\$1 }" "$PE_HOSTFILE")\n'
            f"{{ {before or ':'}\n}} >&2\n" + "".join(
                f"hyperfine -N --style none --warmup {warmup} --runs {share}"
                f' --export-json times.json "{commands[name]}" >&2\n'
                "jq -c '.results[0].times' times.json\n"
                for name, share, warmup in turns
            ),
            *qsub,
        )
        times: dict[str, list[float]] = {name: [] for name in commands}
        for (name, _, _), line in zip(turns, output.splitlines(), strict=True):
            times[name].extend(1000 * seconds for seconds in json.loads(line))
        return times

    def time_in_job(self, command: str, runs: int, *qsub: str, before: str = "") -> list[float]:
        """take_turns() for one command."""
        return self.take_turns({"": command}, runs, *qsub, before=before, rounds=1)[""]

    def script(self, name: str, text: str) -> str:
        """A command that runs TEXT under bash -e."""
        (self.home / f"{name}.bash").write_text(text + "\n")
        return f"bash -e -o pipefail {name}.bash"


@dataclass
class Row:
    variant: str
    samples: list[float]
    not_run: str | None = None

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    @property
    def quartiles(self) -> tuple[float, float]:
        if len(self.samples) == 1:
            return self.median, self.median
        lower, _, upper = statistics.quantiles(self.samples, method="inclusive")
        return lower, upper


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

    def add_all(self, samples: Mapping[str, Sequence[float]]) -> None:
        for variant, its in samples.items():
            self.add(variant, its)

    def quotient(self, above: str, below: str) -> float | None:
        """One variant's median over another's, or None if either was not run."""
        rows = {row.variant: row for row in self.rows}
        if not rows[above].samples or not rows[below].samples or rows[below].median == 0:
            return None
        return rows[above].median / rows[below].median

    def ratio(self, variant: str) -> float | None:
        return self.quotient(variant, self.rows[0].variant)


@dataclass
class Target:
    what: str
    measured: float | None  # None if a peer was not run
    relation: str
    bound: float

    @property
    def met(self) -> bool | None:
        if self.measured is None:
            return None
        if self.relation == "at least":
            return self.measured >= self.bound
        return self.measured <= self.bound


class Bench:
    def __init__(self, quick: bool) -> None:
        self.quick = quick
        self.tables: list[Table] = []
        self.targets: list[Target] = []

    def size(self, full: int, quick: int) -> int:
        """FULL, or QUICK under --quick, which only shows that a benchmark works."""
        return quick if self.quick else full

    def table(self, title: str, unit: str) -> Table:
        self.tables.append(Table(title, unit))
        return self.tables[-1]

    def at_least(self, what: str, measured: float | None, bound: float) -> None:
        self.targets.append(Target(what, measured, "at least", bound))

    def at_most(self, what: str, measured: float | None, bound: float) -> None:
        self.targets.append(Target(what, measured, "at most", bound))

    @contextmanager
    def lab(self, hosts: int, transport: str = "builtin", slots: int = 4) -> Iterator[Lab]:
        lab = Lab(f"qt-bench-{os.getpid()}", slots)
        try:
            lab.gelab("up", str(hosts), transport)
            yield lab
        finally:
            lab.gelab("down")
