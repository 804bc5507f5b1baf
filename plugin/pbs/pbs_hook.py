"""qtether's PBS hook. "qtether install pbs" imports it; changes made here are lost at the next.

It runs on each host as a job begins there, and adds to the job's variables those that make an
MPI launch through qtether-rsh. Whatever goes wrong, the job is accepted as it was.
"""

import json
import os
import threading
from typing import Dict, List, Mapping, Optional

import pbs

# For each MPI, the variables that choose its launcher. Those without a value are never set.
Caller = Mapping[str, Optional[str]]

# The installer puts {"rsh": PATH, "callers": [CALLER, ...]} here.
SITE = "@SITE@"

OPEN_MPI_HOSTFILE = "OMPI_MCA_orte_default_hostfile"
OPEN_MPI_SLOTS = "OMPI_MCA_orte_set_default_slots"
FILE_SYSTEM_SECONDS = 5


def launcher_variables(current: Mapping[str, str], callers: List[Caller]) -> Dict[str, str]:
    """A caller's variables are set together, unless the user has chosen any of them."""
    added: Dict[str, str] = {}
    for caller in callers:
        if not any(name in current for name in caller):
            added.update({name: value for name, value in caller.items() if value is not None})
    return added


def open_mpi_variables(
    current: Mapping[str, str], rsh: str, nodefile: str, several_hosts: bool
) -> Dict[str, str]:
    """Open MPI knows nothing of PBS unless it was built for it, and then prefers its own way."""
    added: Dict[str, str] = {}
    if current.get("OMPI_MCA_plm_rsh_agent") == rsh:
        if "OMPI_MCA_plm" not in current:
            added["OMPI_MCA_plm"] = "rsh"
        hostfile = current.get(OPEN_MPI_HOSTFILE)
        # qsub -V brings along the node file of the job that it ran in.
        if hostfile is None or os.path.dirname(hostfile) == os.path.dirname(nodefile):
            added[OPEN_MPI_HOSTFILE] = nodefile
            # A host with one line would get a slot for each core, and with them the others' ranks.
            if several_hosts and OPEN_MPI_SLOTS not in current:
                added[OPEN_MPI_SLOTS] = "1"
    if current.get("PRTE_MCA_plm_ssh_agent") == rsh and "PRTE_MCA_plm" not in current:
        added["PRTE_MCA_plm"] = "ssh"
    return added


def is_installed(program: str) -> bool:
    """PBS rejects the job if a hook overruns, so a hung file system counts as a no."""
    answers: List[bool] = []
    asker = threading.Thread(
        target=lambda: answers.append(os.access(program, os.X_OK)), daemon=True
    )
    asker.start()
    asker.join(FILE_SYSTEM_SECONDS)
    return any(answers)


def route_job() -> None:
    site = json.loads(SITE)
    job = pbs.event().job
    if not is_installed(site["rsh"]):
        pbs.logmsg(pbs.LOG_WARNING, f"qtether: {site['rsh']} is missing; job left as it is")
        return
    current = {str(name): str(job.Variable_List[name]) for name in job.Variable_List}
    nodefile = os.path.join(pbs.get_pbs_conf()["PBS_HOME"], "aux", job.id)
    hosts = {chunk.split("/")[0] for chunk in str(job.exec_host2).split("+")}
    added = launcher_variables(current, site["callers"])
    added.update(open_mpi_variables({**current, **added}, site["rsh"], nodefile, len(hosts) > 1))
    for name, value in added.items():
        job.Variable_List[name] = value


try:
    route_job()
except Exception as error:  # an exception that got out would reject the job
    try:
        pbs.logmsg(pbs.LOG_WARNING, f"qtether: job left as it is: {error!r}")
    except Exception:
        pass
