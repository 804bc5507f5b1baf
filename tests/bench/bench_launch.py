"""One remote command on a linked host, and the speed of its output."""

from harness import Bench, Lab, require

OURS = ("-pe", "tether", "2")
PLAIN = ("-pe", "rr", "2")

# The binary, since Debian's /usr/bin/qrsh is a script that adds time of its own.
REAL_QRSH = "/usr/lib/gridengine/qrsh -inherit -nostdin $slave"
SHIM = "$TMPDIR/qrsh -inherit -nostdin $slave"
SSH = "/usr/bin/ssh -n -S $TMPDIR/control $slave"
CONTROL_MASTER = (
    "/usr/bin/ssh -f -N -M -S $TMPDIR/control $slave\n"
    "trap '/usr/bin/ssh -S $TMPDIR/control -O exit $slave' EXIT"
)


def latency(bench: Bench, lab: Lab) -> None:
    table = bench.table("true on a linked host", "ms")

    def add(variant: str, start: str, runs: int, pe: tuple[str, ...], before: str = "") -> None:
        check = f'{before}\n[[ $({start} hostname) == "$slave" ]]'
        table.add(variant, lab.time_in_job(f"{start} true", runs, *pe, before=check))

    many, few = bench.size(300, 20), bench.size(15, 2)
    add("qtether", SHIM, many, OURS)
    add("ssh with a control master", SSH, many, PLAIN, CONTROL_MASTER)
    add("qrsh -inherit, builtin", REAL_QRSH, few, PLAIN)
    table.add("bash -c, on the same host", lab.time_in_job("bash -c true", many, *PLAIN))
    ratio = table.ratio("qrsh -inherit, builtin") or 0
    require(bench.quick or ratio >= 100, f"only {ratio:.0f} times as fast as qrsh, not 100")


def throughput(bench: Bench, lab: Lab) -> None:
    mib = bench.size(1024, 32)
    table = bench.table(f"{mib} MiB through stdout", "MiB/s")
    for variant, start, pe, before in (
        ("qtether", SHIM, OURS, ""),
        ("ssh with a control master", SSH, PLAIN, CONTROL_MASTER),
    ):
        script = f"[[ $({start} head -c {mib}M /dev/zero | wc -c) == {mib << 20} ]]"
        (lab.home / "read.bash").write_text(script + "\n")
        times = lab.time_in_job(
            "bash read.bash", bench.size(7, 2), *pe, before=f"export slave\n{before}"
        )
        table.add(variant, [mib / ms * 1000 for ms in times])


def run(bench: Bench) -> None:
    with bench.lab(2) as lab:
        lab.add_qtether_pe("tether")
        lab.gelab("sshd", "n1", "n2")
        latency(bench, lab)
        throughput(bench, lab)
