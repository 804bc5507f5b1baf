"""What each host and each launch costs the leader and an inner agent, for estimates."""

import statistics
import time
from collections.abc import Callable, Sequence

from harness import Bench, require
from local import LocalJob, cpu_ms, local_job, resident_mib

SPEED = True

Costs = dict[str, float]


def agents_by_depth(job: LocalJob) -> tuple[dict[int, int], list[int]]:
    """The inner agents with their numbers of children, and the others."""
    children = {host["agent_pid"]: host["link"]["children"] for host in job.status["hosts"]}
    inner = {pid: count for pid, count in children.items() if count}
    require(inner, "no agent has a child")
    return inner, [pid for pid in children if pid not in inner]


def cpu_during(pids: Sequence[int], work: Callable[[], object]) -> list[float]:
    before = [cpu_ms(pid) for pid in pids]
    work()
    return [cpu_ms(pid) - earlier for pid, earlier in zip(pids, before)]


def per_child(job: LocalJob, measure: Callable[[int], float]) -> float:
    """What the inner agents have more than the others, for each of their children."""
    inner, leaves = agents_by_depth(job)
    usual = statistics.median(map(measure, leaves))
    return sum(measure(pid) - usual for pid in inner) / sum(inner.values())


def of_launches(job: LocalJob, count: int) -> Costs:
    """Launches on a host that is two links from the leader."""
    hosts = {host["host"]: host for host in job.status["hosts"]}
    master = job.status["hosts"][0]["host"]
    target = next(host for host in hosts.values() if host["link"]["parent"] != master)
    pids = [job.leader, hosts[target["link"]["parent"]]["agent_pid"], target["agent_pid"]]
    spent = cpu_during(pids, lambda: job.launch_on([target["host"]] * count))
    names = ("the leader", "an inner agent, which forwards it", "the agent that starts it")
    return {f"a launch: {name}": ms / count for name, ms in zip(names, spent)}


def of_job(job: LocalJob, steps: int) -> Costs:
    costs = {"linked": cpu_ms(job.leader), "linked a child": per_child(job, cpu_ms)}
    time.sleep(3)  # for buffers to be given back
    costs |= {"KiB": 1024 * resident_mib(job.leader)}
    costs |= {"KiB a child": 1024 * per_child(job, resident_mib)}
    [spent] = cpu_during(
        [job.leader], lambda: [job.run("qtether", "run", "true") for _ in range(steps)]
    )
    return costs | {"step": spent / steps}


def run(bench: Bench) -> None:
    few, many = bench.size(100, 40), bench.size(400, 70)
    cpu = bench.table(f"CPU time, with {few} and {many} local hosts", "ms")
    memory = bench.table(f"resident memory, with {few} and {many} local hosts", "KiB")
    with local_job(few) as job:
        small = of_job(job, 5)
        launches = of_launches(job, bench.size(1000, 50))
    with local_job(many) as job:
        large = of_job(job, 5)

    def slope(key: str) -> list[float]:
        return [(large[key] - small[key]) / (many - few)]

    cpu.add(f"linking {few} hosts: the leader", [small["linked"]])
    cpu.add("linking each further host: the leader", slope("linked"))
    cpu.add("linking each child: an inner agent", [large["linked a child"]])
    cpu.add("qtether run, each further host: the leader", slope("step"))
    cpu.add_all({name: [ms] for name, ms in launches.items()})
    memory.add(f"{few} hosts: the leader", [small["KiB"]])
    memory.add("each further host: the leader", slope("KiB"))
    memory.add("each child: an inner agent", [large["KiB a child"]])
