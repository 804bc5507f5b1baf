"""Many hosts: 100 real execds, 512 local agents, and what an agent costs."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import Bench, capture, require

FANOUT = 32


def fields(pid: int) -> dict[str, str]:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}


def parent(pid: int) -> int:
    return int(fields(pid)["PPid"])


def resident_mib(pid: int) -> float:
    return int(fields(pid)["VmRSS"].split()[0]) / 1024


def descriptors(pid: int) -> int:
    return len(os.listdir(f"/proc/{pid}/fd"))


def cpu_ms(pid: int) -> float:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e6


class LocalJob:
    """A job of local hosts, all linked. Its commands run with ENV."""

    def __init__(self, hosts: int, env: dict[str, str]) -> None:
        self.env = env
        ranks = self.run("qtether", "run", "-n", str(hosts), "printenv", "QTETHER_HOST")
        require(len(set(ranks.split())) == hosts, "a rank did not run on every host")
        self.status = json.loads(self.run("qtether", "status", "--json"))
        self.leader: int = self.status["leader_pid"]
        self.agents: list[int] = [host["agent_pid"] for host in self.status["hosts"]]
        require(all(self.agents), "an agent did not answer")

    def run(self, *command: str) -> str:
        return capture(command, env=self.env, timeout=1800)


@contextmanager
def local_job(hosts: int) -> Iterator[LocalJob]:
    with tempfile.TemporaryDirectory() as home:
        env = {"HOME": home, "PATH": f"{os.environ['QTETHER_PREFIX']}/bin:/usr/bin:/bin"}
        script = 'echo "$QTETHER_LOCAL_JOB"; exec cat'
        command = ["qtether", "wrap", "--local-hosts", str(hosts), "sh", "-c", script]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, text=True) as holder:
            assert holder.stdout
            job = LocalJob(hosts, {**env, "QTETHER_LOCAL_JOB": holder.stdout.readline().strip()})
            yield job
        deadline = time.monotonic() + 60
        while Path(f"/proc/{job.leader}").exists():
            require(time.monotonic() < deadline, "the leader outlived its job")
            time.sleep(0.1)


def start_up(bench: Bench) -> None:
    cpu = bench.table("CPU of leader, agents and keepers at start-up, for each agent", "ms")
    links = bench.table("the leader's links", "links")
    for hosts in (50, bench.size(500, 60)):
        costs, counts = [], []
        for _ in range(bench.size(3, 1)):
            with local_job(hosts) as job:
                everyone = [job.leader, *job.agents, *map(parent, job.agents)]
                costs.append(sum(map(cpu_ms, everyone)) / hosts)
                sockets = capture(["ss", "-Htnp", "state", "established"])
                counts.append(float(sockets.count(f"pid={job.leader},")))
        cpu.add(f"{hosts} agents", costs)
        links.add(f"{hosts} agents", counts)
        require(max(counts) <= FANOUT + 1, f"the leader had {max(counts)} links")
    growth = cpu.ratio(cpu.rows[1].variant) or 0
    require(bench.quick or growth <= 1.5, f"start-up CPU for each agent grew {growth:.2f} times")


def idle(bench: Bench) -> None:
    seconds = bench.size(30, 2)
    with local_job(8) as job:
        pairs = [(agent, parent(agent)) for agent in job.agents]
        time.sleep(5)
        before = [sum(map(cpu_ms, pair)) for pair in pairs]
        time.sleep(seconds)
        share = [(sum(map(cpu_ms, p)) - b) / seconds / 10 for p, b in zip(pairs, before)]
        memory = [sum(map(resident_mib, pair)) for pair in pairs]
    bench.table("an idle agent with its keeper: resident", "MiB").add("qtether", memory)
    bench.table("an idle agent with its keeper: CPU", "% of a core").add("qtether", share)
    require(max(memory) <= 12, f"an idle agent holds {max(memory):.1f} MiB")
    require(bench.quick or max(share) < 0.1, f"an idle agent uses {max(share):.3f}% of a core")


def many_launches(bench: Bench) -> None:
    hosts, launches = bench.size(512, 16), bench.size(100_000, 500)
    shim = shutil.which("qtether-rsh", path=f"{os.environ['QTETHER_PREFIX']}/bin")
    what = f"{hosts} local agents"
    tables = [
        (bench.table(f"{what}: the leader's memory", "MiB"), resident_mib, True),
        (bench.table(f"{what}: the leader's descriptors", "open"), descriptors, True),
        (bench.table(f"{what}: an agent's memory", "MiB"), resident_mib, False),
        (bench.table(f"{what}: an agent's descriptors", "open"), descriptors, False),
    ]
    with local_job(hosts) as job:
        for done, count in ((launches // 10, launches // 10), (launches, launches * 9 // 10)):
            names = "".join(f"local{i % hosts + 1}\n" for i in range(count))
            said = capture(
                ["xargs", "-P4", "-I{}", str(shim), "-n", "{}", "echo $QTETHER_HOST"],
                names, 1800, job.env,
            )
            require(sorted(said.split()) == sorted(names.split()), "a launch went astray")
            time.sleep(5)
            for table, measure, of_leader in tables:
                pids = [job.leader] if of_leader else job.agents
                table.add(f"after {done} launches", [float(measure(pid)) for pid in pids])
    for table, _, _ in tables:
        growth = table.ratio(table.rows[1].variant) or 0
        require(growth <= 1.05, f"{table.title} grew {growth:.2f} times")


def real_hosts(bench: Bench) -> None:
    hosts = bench.size(100, 4)
    with bench.lab(hosts) as lab:
        lab.add_qtether_pe("tether", "$round_robin", "--rsh")
        script = (
            'qtether run printenv QTETHER_HOST | sort -u | wc -l\n'
            'qtether status --json | jq "[.hosts[].link.parent] | unique | length"\n'
        )
        reached, parents = map(int, lab.job(script, "-pe", "tether", str(hosts)).split())
        require(reached == hosts, f"ranks ran on {reached} hosts of {hosts}")
        require(hosts <= FANOUT + 1 or parents > 1, "the leader started every agent itself")
        times = lab.time_in_job("qtether run true", bench.size(20, 2), "-pe", "tether", str(hosts))
    bench.table(f"true on {hosts} linked execd hosts", "ms").add("qtether run", times)


def run(bench: Bench) -> None:
    idle(bench)
    start_up(bench)
    real_hosts(bench)
    many_launches(bench)
