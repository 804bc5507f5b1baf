#!/usr/bin/env python3
"""usage: hostile_jobs.py SEED COUNT TRAPS PE...

Submits COUNT jobs whose variables, names, paths and arguments all try to get TRAPS/mark run, and
prints each one's number, with "launches" unless it has spoilt its own launches.
TRAPS is the folder that hostile.bats has laid out.
"""
import os
import random
import subprocess
import sys

QSUB = "/usr/lib/gridengine/qsub"
LIMITS = ["h_vmem=4", "h_data=4", "h_stack=4", "h_fsize=1", "s_fsize=1", "h_core=0"]
SPOILERS = {"QTETHER_CONFIG", "OPENSSL_CONF"}


def variables(traps: str) -> dict[str, list[str]]:
    mark = f"{traps}/mark"
    code = [f"$({mark})", f"`{mark}`", f"a[$({mark})]", f"x;{mark}", f"x\n{mark}"]
    choices = {name: [f"{traps}/startup"] for name in ("BASH_ENV", "ENV", "PYTHONSTARTUP")}
    for name in ("PIPESTATUS", "r", "RANDOM", "SECONDS", "OPTIND", "SHLVL", "PS4", "RESTARTED"):
        choices[name] = code + ["50+50", "99"]
    for name in ("eval", "printf", "exit", "exec", "test", "unset", "command_not_found_handle"):
        choices[f"BASH_FUNC_{name}%%"] = [f"() {{ {mark}; }}"]
    for name in ("HOME", "TMP", "TMPDIR", "XDG_STATE_HOME", "CDPATH", "GCONV_PATH", "LOCPATH"):
        choices[name] = [traps, f"{traps}/closed", "/nowhere"]
    for name in ("SHELL", "SGE_RSH_COMMAND", "QRSH_WRAPPER", "PROMPT_COMMAND", "SSH_ASKPASS"):
        choices[name] = [mark]
    for name in ("SGE_JOB_SPOOL_DIR", "SGE_STDERR_PATH", "SGE_O_HOME", "PE_HOSTFILE", "JOB_ID"):
        choices[name] = [f"{traps}/closed"] + code
    for name in ("USER", "LOGNAME"):
        choices[name] = ["root", "sgeadmin"] + code
    return choices | {
        "SSH_CLIENT": ["x"],
        "SSH2_CLIENT": ["x"],
        "SHELLOPTS": ["xtrace", "errexit", "noexec", "nounset"],
        "BASHOPTS": ["extdebug", "failglob"],
        "POSIXLY_CORRECT": ["1"],
        "IFS": ["/", "e"],
        "GLOBIGNORE": ["*"],
        "LC_ALL": ["no_SUCH.locale", f"{traps}/x"],
        "PATH": [f"{traps}/bin:/usr/bin:/bin", f"{traps}/bin"],
        "LD_PRELOAD": [f"{traps}/mark.so"],
        "LD_LIBRARY_PATH": [traps],
        "OPENSSL_CONF": [f"{traps}/openssl.cnf"],
        "QTETHER_CONFIG": [f"{traps}/startup", f"{traps}/closed.conf", "/etc/shadow"],
        "QTETHER_LOCAL_JOB": ["local-1-1/local1/"] + code,
        "TEXT": code + ["\udcff\udcc3", "a\nBEGIN\nSTART"],
    }


def submit(rng: random.Random, traps: str, pe: str) -> None:
    chosen = {
        name: rng.choice(values)
        for name, values in variables(traps).items()
        if rng.random() < (0.2 if name in SPOILERS else 0.6)
    }
    directory = os.path.join(traps, rng.choice(["plain", "a b", "$(mark)", "`mark`;mark"]))
    os.makedirs(directory, exist_ok=True)
    name = rng.choice(["job", "`mark`", "$(mark)", "a;mark", "a&mark", "{mark,x}", "a|mark"])
    argument = rng.choice(["x", f"$({traps}/mark)", "a\nPARAM N a\nBEGIN\nSTART\nQUIT"])
    command = [QSUB, "-terse", "-pe", pe, "2", "-N", name, "-wd", directory, "-b", "y"]
    command += ["-shell", "no", "-o", f"{traps}/out/$JOB_ID", "-j", "y"]
    limited = rng.random() < 0.2
    if limited:
        command += ["-l", rng.choice(LIMITS)]
    for key, value in chosen.items():
        command += ["-v", f"{key}={value}"]
    command += [os.environ["QTETHER_PREFIX"] + "/bin/qtether", "run", "-n", "2", "/usr/bin/printf"]
    job = subprocess.check_output(command + ["launched\\n%.0s", argument], text=True).strip()
    print(job, "spoilt" if limited or SPOILERS & chosen.keys() else "launches")


def main() -> None:
    seed, count, traps, *pes = sys.argv[1:]
    rng = random.Random(int(seed))
    for number in range(int(count)):
        submit(rng, traps, pes[number % len(pes)])


main()
