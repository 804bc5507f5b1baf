"""usage: mom.py PBS_HOME HOST

A stand-in for pbs_mom, which does what OpenPBS 23.06 was seen to do: a task is a session with a
bare environment; a failed exec gives 254 and a signal 256 + N; a session is killed when its leader
ends, and all of a job's when its script does. It hangs up on callers of its port.

Requests are files in PBS_HOME/queue/HOST, of words that each end with a NUL:

    init JOB NUMBER                  writes 0 to jobs/JOB/NUMBER.answer
    spawn JOB NUMBER NODE ARGV...    the same, or the error in PBS_HOME/error.HOST; later .status
                                     (the file PBS_HOME/lose.HOST makes it lose one request)
    end JOB

Task 1 is the job script, whose output is jobs/JOB/out. All tasks share its stderr, jobs/JOB/err.
"""

import contextlib
import os
import select
import signal
import socket
import subprocess
import sys
from pathlib import Path
from typing import Dict, List, Set, Tuple

HOME = Path(sys.argv[1])
HOST = sys.argv[2]
tasks: Dict[Tuple[str, str], "subprocess.Popen[bytes]"] = {}
ended: Set[str] = set()


def put(path: Path, text: object) -> None:
    draft = HOME / f"draft.{HOST}"
    draft.write_text(str(text))
    draft.rename(path)


def kill_session(session: int) -> None:
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if os.getsid(int(name)) == session:
                os.kill(int(name), signal.SIGKILL)


def spawn(job: str, number: str, node: str, argv: List[str]) -> None:
    state = HOME / "jobs" / job
    env = {
        "HOME": os.environ["HOME"],
        "NCPUS": str(int(node) + 1),  # as if no two chunks were alike
        "OMP_NUM_THREADS": str(int(node) + 1),
        "PATH": "/bin:/usr/bin",
        "PBS_CONF_FILE": str(HOME / f"conf.{HOST}"),
        "PBS_JOBID": job,
        "PBS_JOBCOOKIE": "0123",
        "PBS_NODEFILE": str(HOME / "aux" / job),
        "PBS_NODENUM": node,
        "PBS_TASKNUM": number,
    }
    with open(state / "out", "a") as out, open(state / "err", "a") as err:
        try:
            tasks[job, number] = subprocess.Popen(
                argv, env=env, stdin=subprocess.DEVNULL, stdout=out, stderr=err,
                start_new_session=True,
            )
        except OSError:
            put(state / f"{number}.status", 254)


def serve(verb: str, job: str, *words: str) -> None:
    error = HOME / f"error.{HOST}"
    if verb == "end":
        ended.add(job)
        for key, task in tasks.items():
            if key[0] == job:
                kill_session(task.pid)
        return
    if verb == "spawn" and (HOME / f"lose.{HOST}").exists():
        (HOME / f"lose.{HOST}").unlink()
        return
    answer = error.read_text() if verb == "spawn" and error.exists() else "0"
    if job in ended:
        answer = "15001"
    if verb == "spawn" and answer == "0":
        spawn(job, words[0], words[1], list(words[2:]))
    put(HOME / "jobs" / job / f"{words[0]}.answer", answer)


def reap() -> None:
    for (job, number), task in list(tasks.items()):
        if task.poll() is None:
            continue
        del tasks[job, number]
        kill_session(task.pid)
        for queue in (HOME / "queue").iterdir() if number == "1" else []:
            put(queue / f"end.{job}", f"end\0{job}\0")
        status = task.returncode
        put(HOME / "jobs" / job / f"{number}.status", status if status >= 0 else 256 - status)


def main() -> None:
    queue = HOME / "queue" / HOST
    for lost in queue.iterdir():
        lost.unlink()
    with socket.create_server(("", 15002)) as listener:
        while True:
            if select.select([listener], [], [], 0.03)[0]:
                listener.accept()[0].close()
            for request in sorted(queue.iterdir()):
                words = request.read_text().split("\0")[:-1]
                request.unlink()
                serve(*words)
            reap()


main()
