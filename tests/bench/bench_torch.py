"""An all-reduce of Debian's PyTorch over gloo on two hosts, started by qtether run --torch."""

import time

from harness import Bench, require

PROGRAM = """
import socket, torch, torch.distributed as dist

dist.init_process_group("gloo")
values = torch.full((1000,), float(dist.get_rank() + 1))
dist.all_reduce(values)
print(dist.get_rank(), dist.get_world_size(), socket.gethostname(), int(values.sum()))
"""


def run(bench: Bench) -> None:
    table = bench.table("a job with an all-reduce of PyTorch, 4 ranks on 2 hosts", "s")
    with bench.lab(2) as lab:
        (lab.home / "allreduce.py").write_text(PROGRAM)
        began = time.monotonic()
        said = lab.job("qtether run --torch /usr/bin/python3 allreduce.py | sort", "-pe", "rr", "4")
        table.add("qtether run --torch", [time.monotonic() - began])
    rows = [line.split() for line in said.splitlines()]
    require([(rank, size, total) for rank, size, _, total in rows]
            == [(str(rank), "4", "10000") for rank in range(4)], f"wrong sums:\n{said}")
    require(len({host for _, _, host, _ in rows}) == 2, f"not on two hosts:\n{said}")
