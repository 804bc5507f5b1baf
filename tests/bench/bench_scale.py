"""Many hosts: 100 real execds, 500 local agents, and what an idle agent costs."""

import time

from harness import Bench, capture, require
from local import cpu_ms, local_job, parent, resident_mib

FANOUT = 32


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
    growth = cpu.ratio(cpu.rows[1].variant)
    bench.at_most("start-up CPU for each agent: 500 agents over 50", growth, 1.5)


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
    bench.at_most("an idle agent with its keeper: MiB", max(memory), 12)
    bench.at_most("an idle agent with its keeper: % of a core", max(share), 0.1)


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
