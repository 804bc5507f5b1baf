"""qtether's PBS hook. "qtether install pbs" imports it; changes made here are lost at the next.

It runs as root on each host as a job begins there, and adds to the variables of a job of several
hosts those that make an MPI launch through qtether-rsh. It compares and copies what the job sets,
and never runs, opens or logs any of it. Whatever goes wrong, the job is accepted as it was.
The only files that it keeps are lists of hosts for Open MPI, in MOM_HOME/qtether.

Values are handled as PBS lists them, with a backslash before each comma, quote and backslash.
"""

try:
    import contextlib
    import json
    import os
    import re
    import threading
    import time
    from typing import Dict, Iterator, List, Mapping, NamedTuple, Optional, Tuple

    import pbs
except BaseException:
    raise SystemExit  # which accepts the job

# The variables that choose one MPI's launcher. Those without a value are never set.
Caller = Mapping[str, Optional[str]]
Variables = Dict[str, str]

# The installer puts {"rsh": PATH, "callers": [CALLER, ...]} here.
SITE = "@SITE@"

OPEN_MPI_HOSTFILE = "OMPI_MCA_orte_default_hostfile"
OPEN_MPI_SLOTS = "OMPI_MCA_orte_set_default_slots"
OPEN_MPI_OVERSUBSCRIBE = "OMPI_MCA_rmaps_base_oversubscribe"

# With our launcher, what keeps an Open MPI that was built for PBS from using TM itself.
COMPANIONS = {
    "OMPI_MCA_plm_rsh_agent": ("OMPI_MCA_plm", "rsh"),
    "PRTE_MCA_plm_ssh_agent": ("PRTE_MCA_plm", "ssh"),
}
# What follows our launcher in those variables where "qtether qsub" has set them.
FALLBACKS = ":ssh:rsh"
FILE_SYSTEM_SECONDS = 5

# A slot file has a job's hosts as Open MPI likes them, each with its number of slots.
SLOT_FILE_SUFFIX = ".qthosts"
# For so long after this hook, a job may still be starting and have no node file.
STARTING_SECONDS = 3600

# In the files through which pbs_mom speaks with pbs_python.
JOB = "pbs.event().job"
QUOTES = '"""'
ACCEPTED = "pbs.event().accept=True\npbs.event().reject=False\n"


class Job(NamedTuple):
    """But for the first, these are attributes of the job."""

    mom_home: str
    id: str
    exec_host2: str
    schedselect: str


def escaped(value: str) -> str:
    return re.sub(r"""([\\,'"])""", r"\\\1", value)


def log(text: str) -> None:
    with contextlib.suppress(BaseException):
        pbs.logmsg(pbs.LOG_WARNING, f"qtether: {text}")


@contextlib.contextmanager
def faults_logged() -> Iterator[None]:
    """An exception that got out would reject the job. Its repr() could hold the job's text."""
    try:
        yield
    except BaseException as error:
        log(f"job left as it is: {type(error).__name__}: {error}")


def is_installed(program: str) -> bool:
    """PBS rejects the job if a hook overruns, so a hung file system counts as a no."""
    answers: List[bool] = []
    asker = threading.Thread(target=lambda: answers.append(os.access(program, os.X_OK)))
    asker.daemon = True
    asker.start()
    asker.join(FILE_SYSTEM_SECONDS)
    if any(answers):
        return True
    log(f"{program} is missing; the job runs without it")
    return False


def launcher_of(caller: Caller) -> Variables:
    return {name: escaped(value) for name, value in caller.items() if value is not None}


def has_slot_file(variables: Variables) -> bool:
    return variables.get(OPEN_MPI_HOSTFILE, "").endswith(SLOT_FILE_SUFFIX)


def has_our_hosts(variables: Variables) -> bool:
    """qsub -V, a requeue or the first host brings a file along, perhaps from another MoM's home."""
    path = variables.get(OPEN_MPI_HOSTFILE, "")
    return has_slot_file(variables) or bool(re.search(r"/aux/[0-9][^/]*$", path))


def without_ours(given: Variables, callers: List[Caller]) -> Variables:
    """What the job would have if qtether had never set anything."""
    ours: Variables = {}
    for launcher in map(launcher_of, callers):
        if launcher.items() <= given.items():
            ours.update(launcher)
    ours.update([COMPANIONS[name] for name in COMPANIONS if name in ours])
    if "OMPI_MCA_plm_rsh_agent" in ours and has_our_hosts(given):
        ours[OPEN_MPI_HOSTFILE] = given[OPEN_MPI_HOSTFILE]
        if has_slot_file(given):
            ours[OPEN_MPI_OVERSUBSCRIBE] = "1"
    return {name: value for name, value in given.items() if ours.get(name) != value}


def hosts_of_chunks(job: Job) -> List[str]:
    return [re.split("[:/]", chunk)[0] for chunk in job.exec_host2.split("+")]


def slots_of(job: Job) -> Dict[str, int]:
    """Each host's lines in the node file, which PBS has yet to write."""
    lines: List[int] = []
    for kind in job.schedselect.split("+"):
        count, *words = kind.split(":")
        asked = dict(word.partition("=")[::2] for word in words)
        lines += [int(asked.get("mpiprocs", asked.get("ncpus") != "0"))] * int(count)
    slots: Dict[str, int] = {}
    for host, more in zip(hosts_of_chunks(job), lines):
        if more:
            slots[host] = slots.get(host, 0) + more
    return slots


def remove_old_slot_files(mom_home: str) -> None:
    """No hook of ours runs at a job's end, so a later job's does this."""
    with contextlib.suppress(OSError):
        for file in list(os.scandir(os.path.join(mom_home, "qtether"))):
            job_id, suffix = os.path.splitext(file.name)
            runs = os.path.exists(os.path.join(mom_home, "aux", job_id))
            old = time.time() - file.stat().st_mtime > STARTING_SECONDS
            if suffix == SLOT_FILE_SUFFIX and old and not runs:
                os.unlink(file.path)


def write_slot_file(job: Job, slots: Dict[str, int]) -> str:
    path = os.path.join(job.mom_home, "qtether", job.id + SLOT_FILE_SUFFIX)
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    with open(path, "w") as file:
        file.writelines(f"{host} slots={count}\n" for host, count in slots.items())
    os.chmod(path, 0o644)
    os.chmod(os.path.dirname(path), 0o755)
    return path


def open_mpi_hosts(given: Variables, job: Job) -> Variables:
    """Unless it was built for PBS, Open MPI knows nothing of the job's hosts."""
    if OPEN_MPI_HOSTFILE in given and not has_our_hosts(given):
        return {}
    variables = {OPEN_MPI_HOSTFILE: escaped(os.path.join(job.mom_home, "aux", job.id))}
    slots = slots_of(job)
    if len(slots) < 2 or 1 not in slots.values() or OPEN_MPI_SLOTS in given:
        return variables
    # A host with one line would get a slot for each core, and with them the others' ranks. A job
    # that starts a rank for each of its chunk's CPUs must still fit.
    try:
        variables[OPEN_MPI_HOSTFILE] = escaped(write_slot_file(job, slots))
    except OSError as error:
        log(f"Open MPI will count a slot for each core of a host with one line: {error}")
    variables[OPEN_MPI_OVERSUBSCRIBE] = given.get(OPEN_MPI_OVERSUBSCRIBE, "1")
    return variables


def with_ours(given: Variables, callers: List[Caller], job: Job) -> Variables:
    """A caller's variables are set together, unless the user has chosen any of them."""
    variables = dict(given)
    for caller in callers:
        launcher = launcher_of(caller)
        if not any(name in given for name in caller):
            variables.update(launcher)
        if not launcher.items() <= variables.items():
            continue
        for name in launcher.keys() & COMPANIONS.keys():
            variables.setdefault(*COMPANIONS[name])
        if "OMPI_MCA_plm_rsh_agent" in launcher:
            variables.update(open_mpi_hosts(given, job))
    return variables


def route(given: Variables, job: Job) -> Variables:
    site = json.loads(SITE)
    rsh = escaped(site["rsh"])
    from_qsub = {name: rsh for name in COMPANIONS if given.get(name) == rsh + FALLBACKS}
    own = without_ours({**given, **from_qsub}, site["callers"])
    start = own if from_qsub or has_our_hosts(given) else given
    remove_old_slot_files(job.mom_home)
    if len(set(hosts_of_chunks(job))) == 1:
        return start
    return with_ours(start, site["callers"], job) if is_installed(site["rsh"]) else own


def event_files() -> Optional[Tuple[str, str]]:
    """From the command that pbs_mom ran: pbs_python --hook -i EVENT -o ANSWER ..."""
    with open("/proc/self/cmdline", "rb") as file:
        words = os.fsdecode(file.read()).split("\0")
    after = dict(zip(words, words[1:]))
    return (after["-i"], after["-o"]) if {"--hook", "-i", "-o"} <= after.keys() else None


def attribute(event: str, name: str, quotes: str = "") -> str:
    """Some attributes can hold a newline, and so pass for another. Such a job is left alone."""
    _, value = f"\n{event}".split(f"\n{JOB}.{name}={quotes}")
    return value[: value.index(f"{quotes}\n")]


def routed_list(event_path: str) -> str:
    """The line of the answer that sets the job's variables, if they change."""
    mom_home = event_path[: event_path.rindex("/mom_priv/hooks/")]
    with open(event_path, "rb") as file:
        event = os.fsdecode(file.read())
    text = attribute(event, "Variable_List", QUOTES)
    entries = re.findall(r"(?:[^,\\]+|\\.)+", text, re.DOTALL)
    names = [entry.partition("=")[0] for entry in entries]
    given = {name: entry[len(name) + 1:] for name, entry in zip(names, entries)}
    routed = route(given, Job(mom_home, *(attribute(event, name) for name in Job._fields[1:])))
    if routed == given:
        return ""
    kept = [entry for name, entry in zip(names, entries) if routed.get(name) == given[name]]
    added = [f"{name}={value}" for name, value in routed.items() if given.get(name) != value]
    return f"{JOB}.Variable_List={QUOTES}{','.join(kept + added)}{QUOTES}\n"


def answer_by_file(event_path: str, answer_path: str) -> None:
    """The pbs module has no Variable_List if one byte of it is not UTF-8, and alters some values
    even of a list that nobody changed. So this answers in its place, and does not return."""
    line = ""
    with faults_logged():
        line = routed_list(event_path)
    with open(answer_path, "wb") as file:
        file.write(os.fsencode(ACCEPTED + line))
    os._exit(0)


def answer_by_module() -> None:
    """For a PBS that runs its hooks in another way."""
    job = pbs.event().job
    conf = pbs.get_pbs_conf()
    listed = job.Variable_List
    given = dict(listed)
    mom_home = conf.get("PBS_MOM_HOME") or conf["PBS_HOME"]
    routed = route(given, Job(mom_home, job.id, str(job.exec_host2), str(job.schedselect)))
    for name in given.keys() - routed.keys():
        del listed[name]
    for name, value in routed.items() - given.items():
        listed[name] = value


def main() -> None:
    if pbs.event().type != pbs.EXECJOB_BEGIN:  # on some events, this process is the server
        return
    files = event_files()
    if files:
        answer_by_file(*files)
    else:
        answer_by_module()


with faults_logged():
    main()
