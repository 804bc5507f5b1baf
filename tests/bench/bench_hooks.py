"""What the hooks cost a job that does not use them: before its script, and in all."""

from bench_job import add_stamps
from harness import Bench, Lab, require

SPEED = True

HOOKS, STOCK = "with qtether's hooks", "no qtether"
EMPTY = "no qtether, /bin/true as start and stop procedure"
PES = {HOOKS: "tether", EMPTY: "empty", STOCK: "rr"}

Samples = dict[str, list[float]]


def time_jobs(lab: Lab, hosts: int, runs: int) -> tuple[Samples, Samples]:
    """Milliseconds from the prolog to the script, and to the epilog."""
    stamps = lab.home / "stamps"
    to_script: Samples = {variant: [] for variant in PES}
    to_epilog: Samples = {variant: [] for variant in PES}
    for _ in range(runs):
        for variant, pe in PES.items():
            stamps.unlink(missing_ok=True)
            lab.job("echo $EPOCHREALTIME >>stamps", "-pe", pe, str(hosts))
            times = [float(word) for word in stamps.read_text().split()]
            require(len(times) == 3, f"{len(times)} time stamps of a job, not 3")
            to_script[variant].append(1000 * (times[1] - times[0]))
            to_epilog[variant].append(1000 * (times[2] - times[0]))
    return to_script, to_epilog


def run(bench: Bench) -> None:
    hosts, runs = bench.size(8, 2), bench.size(5, 1)
    with bench.lab(hosts) as lab:
        add_stamps(lab)
        procedures = ("start_proc_args", "/bin/true", "stop_proc_args", "/bin/true")
        lab.gelab("pe", "empty", "$round_robin", *procedures)
        lab.add_qtether_pe("tether")
        start = bench.table(f"a job on {hosts} hosts, from prolog to the script's first line", "ms")
        to_script, to_epilog = time_jobs(lab, hosts, runs)
        start.add_all(to_script)
        bench.table("the same job, which launches nothing, to its epilog", "ms").add_all(to_epilog)
        whole = bench.table("a job on one host that launches nothing, from prolog to epilog", "ms")
        whole.add_all(time_jobs(lab, 1, runs)[1])
    bench.at_most("until the script's first line: times stock", start.quotient(HOOKS, STOCK), 4)
    bench.at_most("a job on one host: ms added", whole.rows[0].median - whole.rows[-1].median, 15)
