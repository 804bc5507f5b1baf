"""qtether farm beside xargs and TaskVine, and its use of slots."""

import taskvine
from harness import Bench, Lab

SPEED = True
SLOTS = 4

OURS = "qtether farm"
XARGS = "xargs -P2 -n1 on one host"


def farm(lab: Lab, name: str, command: str, count: int) -> str:
    """A command that runs COUNT tasks with a journal, and checks that each succeeded."""
    (lab.home / f"{name}.tasks").write_text(f"{command}\n" * count)
    return lab.script(name, f"""
        rm -f {name}.journal
        /usr/bin/time -o {name}.kib -f %M qtether farm --quiet --journal {name}.journal {name}.tasks
        [[ $(grep -c '"outcome":"succeeded"' {name}.journal) == {count} ]]""")


def short_tasks(bench: Bench, lab: Lab, hosts: int) -> None:
    count = bench.size(10_000, 200)
    table = bench.table(f"{count:,} tasks of /bin/true on {hosts} hosts", "tasks/s")
    xargs = lab.script("xargs", f"seq {count} | xargs -P2 -n1 /bin/true")
    times = lab.take_turns(
        {OURS: farm(lab, "short", "/bin/true", count), XARGS: xargs}, bench.size(5, 1),
        "-pe", "tether", str(hosts * SLOTS),
    )
    table.add_all({name: [1000 * count / ms for ms in its] for name, its in times.items()})
    peer = taskvine.rates(lab, hosts, SLOTS, count, bench.size(2, 1))
    if peer is None:
        table.not_run(taskvine.TASKVINE, taskvine.ABSENT)
    else:
        table.add(taskvine.TASKVINE, peer)
    bench.at_least("farm: share of xargs' rate", table.quotient(OURS, XARGS), 0.85)
    bench.at_least("farm: times TaskVine's rate", table.quotient(OURS, taskvine.TASKVINE), 3)


def slot_time(bench: Bench, lab: Lab, hosts: int) -> None:
    rounds = bench.size(30, 2)
    command = farm(lab, "half", "sleep 0.5", rounds * hosts * SLOTS)
    times = lab.time_in_job(command, 1, "-pe", "tether", str(hosts * SLOTS))
    table = bench.table(f"slot time used by {rounds} tasks of 0.5 s on each slot", "%")
    table.add(OURS, [100 * rounds * 500 / ms for ms in times])
    bench.at_least("farm: percent of slot time used", table.rows[0].median, 97)


def run(bench: Bench) -> None:
    hosts = bench.size(8, 2)
    with bench.lab(hosts, slots=SLOTS) as lab:
        lab.add_qtether_pe("tether")
        slot_time(bench, lab, hosts)
        short_tasks(bench, lab, hosts)
