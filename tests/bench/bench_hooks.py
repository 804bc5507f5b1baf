"""What the hooks cost a job that does not use them: before its script, and in all."""

from bench_job import add_stamps
from harness import Bench, Lab, require

SPEED = True

HOOKS, STOCK = "with qtether's hooks", "no qtether"
EMPTY = "no qtether, /bin/true as start and stop procedure"
PES = {HOOKS: "tether", EMPTY: "empty", STOCK: "rr"}


def time_jobs(lab: Lab, hosts: int, runs: int, until: int) -> dict[str, list[float]]:
    """Milliseconds from the prolog to the script (UNTIL is 1) or to the epilog (2)."""
    stamps = lab.home / "stamps"
    samples: dict[str, list[float]] = {variant: [] for variant in PES}
    for _ in range(runs):
        for variant, pe in PES.items():
            stamps.unlink(missing_ok=True)
            lab.job("echo $EPOCHREALTIME >>stamps", "-pe", pe, str(hosts))
            times = [float(word) for word in stamps.read_text().split()]
            require(len(times) == 3, f"{len(times)} time stamps of a job, not 3")
            samples[variant].append(1000 * (times[until] - times[0]))
    return samples


def run(bench: Bench) -> None:
    hosts, runs = bench.size(8, 2), bench.size(5, 1)
    with bench.lab(hosts) as lab:
        add_stamps(lab)
        procedures = ("start_proc_args", "/bin/true", "stop_proc_args", "/bin/true")
        lab.gelab("pe", "empty", "$round_robin", *procedures)
        lab.add_qtether_pe("tether")
        start = bench.table(f"a job on {hosts} hosts, from prolog to the script's first line", "ms")
        start.add_all(time_jobs(lab, hosts, runs, 1))
        whole = bench.table("a job on one host that launches nothing, from prolog to epilog", "ms")
        whole.add_all(time_jobs(lab, 1, runs, 2))
    bench.at_most("until the script's first line: times stock", start.quotient(HOOKS, STOCK), 4)
    bench.at_most("a job on one host: ms added", whole.rows[0].median - whole.rows[-1].median, 15)
