"""usage: run_hook.py HOOK NODEFILE [NAME=VALUE]...

Runs an execjob_begin hook as pbs_mom would, for a job with that node file and those variables, and
prints the job's variables. An exception that escapes the hook, and so would reject the job, makes
it fail. With BREAK set, that part of the pbs module raises one.
"""

import os
import runpy
import sys
from types import ModuleType, SimpleNamespace


def broken(*_: object) -> None:
    raise RuntimeError("broken for the test")


def main() -> None:
    hook, nodefile, *words = sys.argv[1:]
    variables = dict(word.split("=", 1) for word in words)
    with open(nodefile) as hosts:
        chunks = "+".join(f"{host}:15002/0" for host in hosts.read().split())
    job_id = os.path.basename(nodefile)
    job = SimpleNamespace(id=job_id, exec_host2=chunks, Variable_List=variables)
    pbs = ModuleType("pbs")
    vars(pbs).update(
        LOG_WARNING=4,
        event=lambda: SimpleNamespace(job=job),
        get_pbs_conf=lambda: {"PBS_HOME": os.path.dirname(os.path.dirname(nodefile))},
        logmsg=lambda _, text: print(text, file=sys.stderr),
    )
    vars(pbs).update(dict.fromkeys(os.environ.get("BREAK", "").split(), broken))
    sys.modules["pbs"] = pbs
    runpy.run_path(hook)
    for name in sorted(variables):
        print(f"{name}={variables[name]}")


main()
