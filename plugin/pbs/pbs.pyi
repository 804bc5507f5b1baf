# The types of what the hook uses from the module that PBS gives to hooks.
from typing import Dict

LOG_WARNING: int

class Job:
    id: str
    exec_host2: object
    Variable_List: Dict[str, str]

class Event:
    job: Job

def event() -> Event: ...
def get_pbs_conf() -> Dict[str, str]: ...
def logmsg(level: int, text: str) -> None: ...
