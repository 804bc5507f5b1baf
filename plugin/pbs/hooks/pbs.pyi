# The types of what the hook uses from the module that PBS gives to hooks.
from typing import Dict

EXECJOB_BEGIN: int
LOG_WARNING: int

class Job:
    id: str
    exec_host2: object
    schedselect: object
    Variable_List: Dict[str, str]

class Event:
    job: Job
    type: int

def event() -> Event: ...
def get_pbs_conf() -> Dict[str, str]: ...
def logmsg(level: int, text: str) -> None: ...
