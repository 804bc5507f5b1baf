"""usage: run_hook.py HOOK NODEFILE [NAME=VALUE]...

Runs an execjob_begin hook as OpenPBS 23.06 does, for a job with that node file and those variables,
and prints the job's variables. It fails where PBS would reject the job. The MoM's home is above the
node file. As there, the hook runs in a second process, between a file with the event and one with
the answer, and the pbs module lacks a list that is not UTF-8 and alters \\x02\\x02 in any.

    BREAK      these parts of the pbs module raise an exception, and these modules are missing
    ACCOUNT    the job's Account_Name
    EVENT      the number of another event
    NO_FILES   the second process is not told of the files on its command line
"""

import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Dict, List, Optional

EXECJOB_BEGIN = 64
LIST = re.compile(r'^pbs\.event\(\)\.job\.Variable_List="""(.*?)"""\n', re.DOTALL | re.MULTILINE)


def read(path: str) -> str:
    return os.fsdecode(Path(path).read_bytes())


def list_line(entries: List[str]) -> str:
    return 'pbs.event().job.Variable_List="""' + ",".join(entries) + '"""\n'


def entries_of(text: str) -> List[str]:
    return re.findall(r"(?:\\.|[^,])+", LIST.findall(text)[-1], re.DOTALL)


def broken(*_: object) -> None:
    raise KeyboardInterrupt("broken for the test")


def be_pbs_python(event_path: str, answer_path: str, hook: str) -> None:
    event = read(event_path)
    variables: Optional[Dict[str, str]] = None
    if not re.search("[\udc80-\udcff]", "".join(entries_of(event))):
        variables = dict(e.replace("\2\2", "\\\\").split("=", 1) for e in entries_of(event))
    lines = dict(re.findall(r"^pbs\.event\(\)\.job\.([a-z]\w*)=(.*)", event, re.MULTILINE))
    job = SimpleNamespace(Variable_List=variables, **lines)
    pbs = ModuleType("pbs")
    vars(pbs).update(
        LOG_WARNING=4,
        EXECJOB_BEGIN=EXECJOB_BEGIN,
        event=lambda: SimpleNamespace(job=job, type=int(os.environ.get("EVENT", EXECJOB_BEGIN))),
        get_pbs_conf=lambda: {k: os.environ.get(k, "") for k in ("PBS_HOME", "PBS_MOM_HOME")},
        logmsg=lambda _, text: print(text, file=sys.stderr),
    )
    sys.modules["pbs"] = pbs
    code = compile(read(hook), hook, "exec")
    for name in os.environ.get("BREAK", "").split():
        if name in vars(pbs):
            setattr(pbs, name, broken)
        else:
            sys.modules[name] = None  # type: ignore[assignment]
    try:
        exec(code, {"__name__": "__main__"})
    except SystemExit:
        pass
    line = list_line([f"{k}={v}" for k, v in variables.items()]) if variables else ""
    Path(answer_path).write_bytes(os.fsencode("pbs.event().accept=True\n" + line))


def be_mom(hook: str, nodefile: str, *words: str) -> None:
    work = Path(nodefile).parent.parent / "mom_priv/hooks/tmp"
    work.mkdir(parents=True, exist_ok=True)
    files = [str(work / "event.in"), str(work / "event.out"), hook]
    hosts = Counter(read(nodefile).split())
    chunks = "+".join(f"{host}:15002/0" for host in hosts)
    select = "+".join(f"1:ncpus={count}:mpiprocs={count}" for count in hosts.values())
    event = (
        f"pbs.event().job.id={Path(nodefile).name}\n"
        f"pbs.event().job.Account_Name={os.environ.get('ACCOUNT', 'none')}\n"
        f"pbs.event().job.exec_host2={chunks}\n"
        f"pbs.event().job.schedselect={select}\n"
    ) + list_line([re.sub(r"""([\\,'"])""", r"\\\1", word) for word in ("PBS_O_HOST=head", *words)])
    Path(files[0]).write_bytes(os.fsencode(event))
    told = [] if "NO_FILES" in os.environ else ["--hook", "-i", files[0], "-o", files[1]]
    subprocess.run([sys.executable, "-S", __file__, "--child", *files, *told], check=True)
    answer = read(files[1])
    if not answer.startswith("pbs.event().accept=True\n"):
        sys.exit("the job was rejected")
    for entry in sorted(entries_of(event + answer)):
        if entry != "PBS_O_HOST=head":
            sys.stdout.buffer.write(os.fsencode(re.sub(r"\\(.)", r"\1", entry) + "\n"))


if sys.argv[1] == "--child":
    be_pbs_python(*sys.argv[2:5])
else:
    be_mom(*sys.argv[1:])
