"""Seeded rounds of farm, run and the shims on local hosts, with background writers, slow readers,
full disks and kills. The oracle is the same scripts run here, without qtether.

Exit 0 must mean the same output, and each task's effect once; a farm may repeat only an attempt
that its journal has as lost. A round without a fault must end as the scripts do.

Usage, as root with QTETHER_PREFIX set: unshare -m python3 chaos.py SEED...
It prints how often each kind of round ended in which way. A failure names its seed.
"""

import contextlib
import glob
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import IO

PREFIX = os.environ["QTETHER_PREFIX"]
HOSTS, SLOTS = 3, 2
DEADLINE_S = 120
TOOLS = ("farm", "farm -o", "run", "run -o", "shim")
TROUBLES = ("none", "slow reader", "full disk", "kill")
SHIMS = (["qtether-rsh", "-n"], ["ssh", "-n"], ["rsh", "-n"], ["qrsh", "-inherit", "-nostdin"])

# Each line of a task's output begins with its number. No script checks its writes.
STYLES = (
    "{lines}",
    "{lines} >&2",
    "{lines}; sleep {pause}; {lines} >&2",
    "exec > >(sleep {pause}; cat); {lines}",
    "exec 2> >(sleep {pause}; tac >&2); {lines} >&2",
    "(sleep {pause}; {lines}) &",
    "setsid bash -c 'sleep {pause}; {lines}' &",
    "printf {n}:; head -c {width} /dev/zero | tr '\\0' x; echo",
)
BACKGROUND_STYLE = "timeout 99 bash -c 'sleep {pause}; echo {n}b >>effects' &>/dev/null &"

Output = dict[tuple[int, int], bytes]  # by task and stream


class Wrong(Exception):
    pass


@dataclass
class Outcome:
    status: int
    output: Output
    effects: Counter[str]
    said: str = ""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise Wrong(problem)


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + DEADLINE_S
    while not condition():
        require(time.monotonic() < deadline, f"waited in vain for {what}")
        time.sleep(0.005)


def read_if_there(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""


def effects_in(directory: Path) -> Counter[str]:
    return Counter(read_if_there(directory / "effects").decode().split())


def drain(stream: IO[bytes] | None, pause: float = 0) -> bytes:
    """With a PAUSE, it rests before the first piece and less before each of the next twenty."""
    pieces: list[bytes] = []
    while stream and (not pieces or pieces[-1]):
        time.sleep(pause / (len(pieces) + 1) ** 2 if len(pieces) < 20 else 0)
        pieces.append(os.read(stream.fileno(), 65536))
    return b"".join(pieces)


def family(pid: int) -> list[int]:
    lists = b"".join(read_if_there(Path(p)) for p in glob.glob(f"/proc/{pid}/task/*/children"))
    return [pid, *(found for child in lists.split() for found in family(int(child)))]


def has_ended(pid: int) -> bool:
    return not read_if_there(Path(f"/proc/{pid}/cmdline"))


class Round:
    def __init__(self, seed: int, home: Path) -> None:
        self.random = random.Random(seed)
        self.tool = TOOLS[seed % len(TOOLS)]
        self.trouble = TROUBLES[seed // len(TOOLS) % len(TROUBLES)]
        self.is_farm = self.tool.startswith("farm")
        self.count = self.random.randint(2, 2 * HOSTS * SLOTS if self.is_farm else HOSTS * SLOTS)
        self.home, self.disk = home, home / "disk"
        self.victim = ""
        self.leader = 0
        self.agents: list[int] = []

        # A shim that turns to the real command finds these, so nothing leaves this machine.
        (home / "real").mkdir()
        for name in ("ssh", "rsh", "qrsh"):
            (home / "real" / name).symlink_to("/bin/false")
        path = f"{PREFIX}/libexec/qtether/shims:{PREFIX}/bin:{home}/real:/usr/bin:/bin"
        self.env = {"HOME": str(home), "PATH": path}

    def write_scripts(self) -> None:
        draw = self.random
        failing = draw.randrange(8 * self.count)
        for n in range(self.count):
            lines = f"seq {draw.choice((1, 100, 20_000, 200_000))} | sed s/^/{n}:/"
            style = draw.choice(STYLES + (BACKGROUND_STYLE,) * (self.tool != "shim")).format(
                n=n, lines=lines, pause=draw.choice((0.01, 0.2, 1.3)),
                width=draw.choice((5000, 70_000, 3_000_000)),
            )
            if self.trouble == "full disk" and not n:
                style = "seq 20000 | sed s/^/0:/"
            status = 3 if n == failing else 0
            (self.home / f"{n}.sh").write_text(f"echo {n} >>effects\n{style}\nexit {status}\n")

    def run_here(self) -> Outcome:
        directory = self.home / "here"
        directory.mkdir()

        def one(n: int) -> subprocess.CompletedProcess[bytes]:
            # The last process to end closes descriptor 3.
            command = ["bash", "-c", f"exec 4>&1; bash ../{n}.sh 3>&1 >&4 | cat; exit $PIPESTATUS"]
            return subprocess.run(command, cwd=directory, capture_output=True, check=False)

        with ThreadPoolExecutor(self.count) as pool:
            done = list(pool.map(one, range(self.count)))
        output = {(n, 1): d.stdout for n, d in enumerate(done)}
        output |= {(n, 2): d.stderr for n, d in enumerate(done)}
        return Outcome(max(d.returncode for d in done), output, effects_in(directory))

    @contextlib.contextmanager
    def job(self) -> Iterator[None]:
        script = 'qtether run true && echo "$QTETHER_LOCAL_JOB" && exec cat'
        command = ["qtether", "wrap", "--local-hosts", f"{HOSTS}x{SLOTS}", "sh", "-c", script]
        pipe = subprocess.PIPE
        with subprocess.Popen(
            command, env=self.env, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True
        ) as holder:
            assert holder.stdout
            self.env["QTETHER_LOCAL_JOB"] = holder.stdout.readline().strip()
            asked = subprocess.check_output(["qtether", "status", "--json"], env=self.env)
            self.leader = json.loads(asked)["leader_pid"]
            self.agents = [host["agent_pid"] for host in json.loads(asked)["hosts"]]
            yield
        wait_until(lambda: all(map(has_ended, [self.leader, *self.agents])), "the job's end")

    @contextlib.contextmanager
    def small_disk(self) -> Iterator[None]:
        self.disk.mkdir()
        size = self.random.choice(("4k", "16k", "128k")) if self.trouble == "full disk" else "1g"
        subprocess.check_call(["mount", "-t", "tmpfs", "-o", f"size={size}", "none", self.disk])
        try:
            for stream in "12":
                (self.disk / stream).mkdir()
            yield
        finally:
            subprocess.check_call(["umount", "-l", self.disk])

    def commands(self) -> list[list[str]]:
        letter = "t" if self.is_farm else "r"
        files = ["-o", f"disk/1/%{letter}", "-e", f"disk/2/%{letter}"] * self.tool.endswith("-o")
        if self.is_farm:
            (self.home / "tasks").write_text("".join(f"bash {n}.sh\n" for n in range(self.count)))
            options = ["--quiet", "--min-free", "0", "--journal", "journal"]
            return [["qtether", "farm", *options, *files, "tasks"]]
        if self.tool == "shim":
            script = f"cd {self.home}; bash"
            return [
                [*self.random.choice(SHIMS), f"local{n % HOSTS + 1}", f"{script} {n}.sh"]
                for n in range(self.count)
            ]
        script = "exec bash $QTETHER_RANK.sh"
        return [["qtether", "run", "-n", str(self.count), *files, "sh", "-c", script]]

    def start(self, number: int, command: list[str]) -> subprocess.Popen[bytes]:
        to_disk = self.trouble == "full disk" and not self.tool.endswith("-o")
        out = os.open(self.disk / f"out{number}", os.O_WRONLY | os.O_CREAT) if to_disk else None
        client = subprocess.Popen(
            command, cwd=self.home, env=self.env, stdin=subprocess.DEVNULL,
            stdout=out or subprocess.PIPE, stderr=subprocess.PIPE,
        )
        if out:
            os.close(out)
        return client

    def kill_one(self, clients: list[subprocess.Popen[bytes]]) -> None:
        """Only qtether's own: a script whose writer is killed exits 0 without qtether too."""
        begun = self.random.randint(0, self.count)
        wait_until(
            lambda: len(effects_in(self.home)) >= begun or all(has_ended(c.pid) for c in clients),
            "tasks to begin",
        )
        time.sleep(self.random.choice((0, 0.01, 0.1)))
        roots = [*self.agents, *(c.pid for c in clients)]
        found = {self.leader: "leader", self.agents[0]: "master"}
        for pid in (pid for root in roots for pid in family(root)):
            name = read_if_there(Path(f"/proc/{pid}/comm")).decode().strip()
            if name.startswith("qtether-") and pid not in (c.pid for c in clients):
                found.setdefault(pid, "agent" if pid in self.agents else name)
        pid, self.victim = self.random.choice(sorted(found.items(), key=lambda item: item[1]))
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, self.random.choice((signal.SIGKILL, signal.SIGKILL, signal.SIGTERM)))

    def sort_out(self, streams: list[tuple[int, bytes]]) -> tuple[Output, str]:
        """Each task's output, and the lines that are no task's."""
        lines: dict[tuple[int, int], list[bytes]] = {
            (n, stream): [] for n in range(self.count) for stream in (1, 2)
        }
        other = []
        for stream, data in streams:
            for line in data.splitlines(keepends=True):
                tag = line[:3].partition(b":")[0]
                if tag.isdigit() and (int(tag), stream) in lines:
                    lines[int(tag), stream].append(line)
                else:
                    other.append(("stdout: " * (stream == 1)) + line[:200].decode(errors="replace"))
        return {key: b"".join(found) for key, found in lines.items()}, "".join(other[:40])

    def run_there(self) -> Outcome:
        pause = self.random.choice((0.3, 1.5)) if self.trouble == "slow reader" else 0
        clients = [self.start(i, command) for i, command in enumerate(self.commands())]
        with ThreadPoolExecutor(2 * len(clients)) as pool:
            readers = [(1, pool.submit(drain, c.stdout, pause)) for c in clients]
            readers += [(2, pool.submit(drain, c.stderr, pause)) for c in clients]
            try:
                if self.trouble == "kill":
                    self.kill_one(clients)
                wait_until(lambda: all(c.poll() is not None for c in clients), "the command's end")
            finally:
                for client in clients:
                    client.kill()
            # At once, so that nothing that comes later can make up for what is missing.
            effects = effects_in(self.home)
            streams = [(1, p.read_bytes()) for p in self.disk.glob("out*")]
            streams += [(int(p.parent.name), p.read_bytes()) for p in self.disk.glob("[12]/*")]
            streams += [(stream, reader.result()) for stream, reader in readers]
        output, said = self.sort_out(streams)
        return Outcome(max(abs(c.wait()) for c in clients), output, effects, said)

    def losses(self) -> Counter[int]:
        records = map(json.loads, read_if_there(self.home / "journal").splitlines())
        return Counter(r["id"] - 1 for r in records if r.get("outcome") == "lost")

    def judge(self, expected: Outcome, got: Outcome) -> None:
        survives = self.is_farm and self.victim in ("agent", "qtether-worker")
        if self.trouble in ("none", "slow reader") or survives:
            require(got.status == expected.status, f"status {got.status}, not {expected.status}")
        losses = self.losses()
        for effect, count in got.effects.items():
            allowed = 1 + losses[int(effect.rstrip("b"))]
            require(count <= allowed, f"effect {effect} happened {count} times")
        if got.status:
            require(got.said or expected.status, f"status {got.status} without a word")
            return
        require(not expected.status, "exit 0, although a task fails")
        require(set(got.effects) == set(expected.effects), f"exit 0 with the effects {got.effects}")
        require("stdout: " not in got.said, "exit 0 with other lines on stdout")
        for (n, stream), data in expected.output.items():
            there = got.output[n, stream]
            require(there == data, f"exit 0 with {len(there)} bytes of task {n}'s {len(data)}")


def play(seed: int) -> str:
    with tempfile.TemporaryDirectory() as home:
        r = Round(seed, Path(home))
        r.write_scripts()
        said = ""
        try:
            with ThreadPoolExecutor(1) as pool, r.small_disk(), r.job():
                expected = pool.submit(r.run_here)
                got = r.run_there()
                said = got.said
                r.judge(expected.result(), got)
        except Wrong as wrong:
            scripts = "".join(f"{p.read_text()!r}\n" for p in sorted(r.home.glob("*.sh")))
            return f"WRONG: seed {seed}, {r.tool}, {r.trouble} {r.victim}: {wrong}\n{scripts}{said}"
        return f"{r.tool}, {r.trouble}: {'failed' if got.status else 'exit 0'}"


def main() -> int:
    with ThreadPoolExecutor(2) as pool:
        ends = Counter(pool.map(play, map(int, sys.argv[1:])))
    for end, times in sorted(ends.items()):
        print(times, end)
    return any(end.startswith("WRONG") for end in ends)


if __name__ == "__main__":
    sys.exit(main())
