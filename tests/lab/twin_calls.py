#!/usr/bin/env python3
"""twin_calls.py SEED COUNT sh|csh: random calls of ssh, rsh and qrsh -inherit, for twin.bash.

Each call has one outcome on a stock cluster, however loaded. So no task of qrsh dies by a signal,
which would end the job, or exits with 99 or 100, which the shepherd takes up, and none moves
more than "builtin" can carry.
"""
import random
import shlex
import sys

SSH_OPTIONS = [
    "-x", "-q", "-a", "-T", "-t", "-4", "-C", "-k", "-2", "-p 22", "-l $USER", "-e none", "-xaq",
    "-o BatchMode=yes", "-oConnectTimeout=90", "-o 'ServerAliveInterval 90'",
    "-F none -o BatchMode=yes", "-o StrictHostKeyChecking=no", "-o ForwardX11=no", "-o User=$USER",
]
QRSH_OPTIONS = [
    "-V", "-cwd", "-wd /usr", "-wd $PWD", "-v ONE", "-v ONE=given", "-v TWO=,ONE", "-v 'TWO=a b'",
    "-v UNSET", "-v TWO=a=b", "-v TMPDIR=/nowhere", "-pty n",
]
TEXTS = [
    "plain", "two  blanks", "it's", 'say "x"', "back\\slash", "*", "$ONE", "${TWO}", "`echo x`",
    "a;b", "", " ", "-n", "--", "~", "é", "a\tb", "#", "{a,b}", "(", "%s", "a=b",
]
ANY_SHELL = [
    "pwd", "hostname", "umask", "id -un", "printenv ONE", "printenv TWO", "printenv UNSET",
    "echo $0", "seq 300", "printf unended", "printf 'a\\0b\\377'", "no-such-program",
    "ls /no/such", "true", "false", "sh -c 'echo aside >&2'", "tty",
    "sh -c 'exec >&- 2>&-; sleep 0.3'", "sh -c '(sleep 1.5; echo late) &'",
    "sh -c 'sleep 1 >/dev/null 2>&1 </dev/null &'", "sh -c '(sleep 0.5; echo late >&2) >&- &'",
]
SH_ONLY = [
    "echo ${ONE-none}", "echo $#", "exec 2>&1", "echo x >&2", "if", "ulimit -S -c",
    "echo $((1 / 0))",
]
SETTINGS = ["", "", "export ONE=1;", "export ONE='x y' TWO=2;", "umask 077;", "cd /usr; exec 9<.;"]
READERS = ["cat", "wc -c", "cksum", "sort -r"]
INPUTS = [
    "echo line |", "printf 'no end' |", "seq 200 |", "printf '\\0\\377\\r\\n~.\\n' |", "true |",
]
OUTPUTS = [
    "", "", "", ">out", "2>err", ">out 2>err", ">/dev/null", "2>/dev/null", "| cat",
    "| (sleep 1; cksum)",
]


def printing(r: random.Random) -> str:
    """A command whose words are quoted for the far side, or are left for it to take apart."""
    texts = r.choices(TEXTS, k=r.randint(1, 3))
    words = [shlex.quote(t) if r.random() < 0.7 or t == "*" else t for t in texts]
    return "printf '[%s]' " + " ".join(words)


def remote_line(r: random.Random, shell: str, reads: bool, is_qrsh: bool) -> str:
    pool = ANY_SHELL + (SH_ONLY if shell == "sh" else [])
    parts = [printing(r) if r.random() < 0.3 else r.choice(pool) for _ in range(r.randint(1, 3))]
    late = [p for p in parts if "late" in p]
    parts = [p for p in parts if p not in late] + late[:1]  # last, so that nothing races with it
    if reads:
        parts.insert(0, r.choice(READERS))
    if r.random() < 0.3:
        statuses = [0, 1, 3, 126, 127, 141, 254, 255] + [99, 100] * (not is_qrsh)
        parts.append(f"exit {r.choice(statuses)}")
    elif not is_qrsh and r.random() < 0.15:
        parts.append(f"kill -{r.choice(['TERM', 'KILL', 'HUP', 'USR1'])} $$")
    return r.choice(["; ", "; ", " && ", " || "]).join(parts)


def call(r: random.Random, shell: str) -> str:
    program = r.choice(["ssh", "ssh", "rsh", "qrsh", "qrsh"])
    is_qrsh = program == "qrsh"
    host = r.choice(["n1", "n2", "n2"] + ([] if is_qrsh else ["$USER@n2", "N2", "10.77.0.2"]))
    pool = {"qrsh": QRSH_OPTIONS, "ssh": SSH_OPTIONS, "rsh": ["-x", "-q", "-l $USER"]}[program]
    options = r.sample(pool, r.randint(0, 3))
    second_directories = [o for o in options if "wd" in o][1:]
    options = [o for o in options if o not in second_directories]
    feed = r.choice(INPUTS) if r.random() < 0.3 else ""
    if not feed and r.random() < 0.4:
        options.append("-nostdin" if is_qrsh else "-n")
    line = remote_line(r, shell, bool(feed) or (not is_qrsh and r.random() < 0.2), is_qrsh)
    words = shlex.quote(line) if r.random() < 0.7 else shlex.join(line.split(" "))
    if is_qrsh and r.random() < 0.15:
        options.append("-noshell")
        words = shlex.join(["printf", "[%s]", *r.choices(TEXTS, k=3)])
        feed = ""
    cut = len(options) if is_qrsh else r.randint(0, len(options))
    before = ["-inherit"] * is_qrsh + options[:cut]
    after = options[cut:] + ["--"] * (not is_qrsh and r.random() < 0.15)
    outputs = OUTPUTS + ([] if is_qrsh else [">&-", "2>&-", ">&- 2>&-"] + ["<&-"] * (not feed))
    setting = r.choice(SETTINGS)
    output = r.choice([o for o in outputs if "cd" not in setting or not ("out" in o or "err" in o)])
    pieces = [setting, feed, program, *before, host, *after, words, output]
    return " ".join(filter(None, pieces)) + '; echo "${PIPESTATUS[*]}"'


def main() -> None:
    r = random.Random(int(sys.argv[1]))
    for _ in range(int(sys.argv[2])):
        print(call(r, sys.argv[3]))


if __name__ == "__main__":
    main()
