"""Jobs of real agents on loopback, and what the kernel knows of their processes."""

import json
import os
import select
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from harness import capture, require


def fields(pid: int) -> dict[str, str]:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}


def parent(pid: int) -> int:
    return int(fields(pid)["PPid"])


def resident_mib(pid: int) -> float:
    return int(fields(pid)["VmRSS"].split()[0]) / 1024


def peak_mib(pid: int) -> float:
    return int(fields(pid)["VmHWM"].split()[0]) / 1024


def descriptors(pid: int) -> int:
    return len(os.listdir(f"/proc/{pid}/fd"))


def cpu_ms(pid: int) -> float:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e6


def step_on_each(hosts: int, env: dict[str, str]) -> None:
    command = ["qtether", "run", "--per-host", "1", "printenv", "QTETHER_HOST"]
    ranks = capture(command, env=env, timeout=1800)
    require(len(set(ranks.split())) == hosts, "a rank did not run on every host")


class LocalJob:
    """A job of local hosts, all linked. Its commands run with ENV."""

    def __init__(self, hosts: int, env: dict[str, str]) -> None:
        self.env = env
        step_on_each(hosts, env)
        self.status = json.loads(self.run("qtether", "status", "--json"))
        self.leader: int = self.status["leader_pid"]
        self.agents: list[int] = [host["agent_pid"] for host in self.status["hosts"]]
        require(all(self.agents), "an agent did not answer")

    def run(self, *command: str) -> str:
        return capture(command, env=self.env, timeout=1800)

    def launch_on(self, hosts: Sequence[str]) -> None:
        """One launch through the shim for each name in HOSTS, four at a time."""
        command = ["xargs", "-P4", "-I{}", "qtether-rsh", "-n", "{}", "echo $QTETHER_HOST"]
        said = capture(command, "".join(f"{host}\n" for host in hosts), 1800, self.env)
        require(sorted(said.split()) == sorted(hosts), "a launch went astray")


@contextmanager
def wrapped(hosts: int, slots: int = 1) -> Iterator[dict[str, str]]:
    """The environment of a new job of local hosts, none linked. Its end is waited for."""
    with tempfile.TemporaryDirectory() as home:
        env = {"HOME": home, "PATH": f"{os.environ['QTETHER_PREFIX']}/bin:/usr/bin:/bin"}
        script = 'echo "$QTETHER_LOCAL_JOB"; exec cat'
        command = ["qtether", "wrap", "--local-hosts", f"{hosts}x{slots}", "sh", "-c", script]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, text=True) as holder:
            assert holder.stdout
            env["QTETHER_LOCAL_JOB"] = holder.stdout.readline().strip()
            status = json.loads(capture(["qtether", "status", "--json"], env=env))
            leader = os.pidfd_open(status["leader_pid"])
            yield env
        ended = select.select([leader], [], [], 60)[0]
        os.close(leader)
        require(ended, "the leader outlived its job")


@contextmanager
def local_job(hosts: int, slots: int = 1) -> Iterator[LocalJob]:
    with wrapped(hosts, slots) as env:
        yield LocalJob(hosts, env)
