"""qtether why on a site's syslog: four hidden faults, and the cost of millions of lines."""

import json
import random
import subprocess
import tempfile
import time
from pathlib import Path

from harness import TESTS, Bench, capture, require

FINDINGS = {
    "stall": ("host", "n3"), "mtu": ("host", "n3"), "loss": ("network", None),
    "killer": ("none", None), "none": ("none", None),
}
HOSTS, USERS = 2000, 300


def find_faults(bench: Bench) -> None:
    jobs = bench.size(100, 20)
    table = bench.table(f"contacts with trouble or lost packets in {jobs} jobs", "contacts")
    with bench.lab(5, slots=20) as lab:
        lab.add_qtether_pe("tether")
        for fault, expected in FINDINGS.items():
            lines = capture([str(TESTS / "lab" / "hidden_fault"), fault, str(jobs)], env=lab.env)
            found = json.loads(capture(["qtether", "why", "--json", "-"], lines))
            pattern = found["pattern"]
            require((pattern["kind"], pattern.get("host")) == expected, f"{fault}: {pattern}")
            require(found["rates"]["jobs"] == jobs, f"{fault}: {found['rates']['jobs']} jobs")
            hosts = found["rates"]["hosts"]
            table.add(fault, [sum(host["troubled"] + host["lossy"] for host in hosts)])


def make_lines(count: int) -> bytes:
    """Jobs of 2 to 16 hosts, of which one in 50 has trouble."""
    rng = random.Random(1)
    lines = []
    for job in range(count):
        first, others = rng.randrange(1, HOSTS - 16), rng.randrange(1, 16)
        trouble = f"n{first}>n{rng.randrange(1, HOSTS)}/connect-timeout;" * (job % 50 == 0)
        lines.append(
            f"2026-03-{1 + 28 * job // count:02}T09:15:00.000000+00:00 n{first} qtether[12]:"
            f" event=job-end job={job} uid={60000 + rng.randrange(USERS)} scheduler=gridengine"
            f" pe=mpi verdict=succeeded time=1772442900 seconds=9 hosts={others + 1} link_ms=80"
            f" links={trouble}n{first}>n[{first + 1}-{first + others}] unlisted=0\n"
        )
    return "".join(lines).encode()


def read_lines(lines: bytes, times: int, directory: Path) -> tuple[float, float]:
    """Seconds and MiB for LINES, so many TIMES over."""
    log, peak = directory / "log", directory / "kib"
    log.write_bytes(lines)
    began = time.monotonic()
    with subprocess.Popen(["cat", *[log] * times], stdout=subprocess.PIPE) as cat:
        found = subprocess.run(
            ["/usr/bin/time", "-o", peak, "-f", "%M", "qtether", "why", "--json", "-"],
            stdin=cat.stdout, capture_output=True, check=True,
        )
    seconds = time.monotonic() - began
    jobs = json.loads(found.stdout)["rates"]["jobs"]
    require(jobs == lines.count(b"\n") * times, f"{jobs} jobs were counted")
    return seconds, int(peak.read_text()) / 1024


def run(bench: Bench) -> None:
    count = bench.size(1_000_000, 10_000)
    lines = make_lines(count)
    took = bench.table(f"syslog lines of {HOSTS:,} hosts and {USERS} users", "s")
    memory = bench.table("peak memory", "MiB")
    with tempfile.TemporaryDirectory() as directory:
        for times in (1, 10):
            seconds, mib = read_lines(lines, times, Path(directory))
            took.add(f"{count * times:,} lines", [seconds])
            memory.add(f"{count * times:,} lines", [mib])
    bench.at_most("why: seconds for a million lines", took.rows[0].median, 10)
    bench.at_most("why: MiB for a million lines", memory.rows[0].median, 100)
    growth = took.rows[1].median / took.rows[0].median
    bench.at_most("why: time for ten times the lines, over that", growth, 10)
    find_faults(bench)
