"""Runs its arguments, which start bash in a job, as a user at a terminal would.

Prints what it learns. The shell runs the variable WORK, and writes its job's number to job-id.
"""

import fcntl
import os
import re
import select
import struct
import subprocess
import sys
import termios

master, slave = os.openpty()
screen = b""


def resize(rows: int, columns: int) -> None:
    fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))


def expect(keys: str, pattern: str) -> str:
    """Types KEYS, and returns the first group of the next match on the screen."""
    global screen
    os.write(master, keys.encode())
    while not (match := re.search(pattern.encode(), screen)):
        if select.select([master], [], [], 0.2)[0]:
            screen += os.read(master, 4096)
        elif session.poll() is not None:
            sys.exit(f"it ended with {session.returncode} before {pattern!r}: {screen!r}")
    screen = screen[match.end():]
    return match[1].decode()


def ask(command: str, words: str) -> None:
    print(expect(f"{command}; echo '<'\"<{words}>\"'>'\r", "<<(.*?)>>"), flush=True)


def take_terminal() -> None:
    os.setsid()
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


resize(31, 97)
before = termios.tcgetattr(slave)
session = subprocess.Popen(
    sys.argv[1:], stdin=slave, stdout=slave, stderr=slave, preexec_fn=take_terminal
)
expect("", r"(\S\$ )")
ask("PS1=prompt'>'; echo $JOB_ID >job-id", "$TERM $(stty size)")
ask('eval "$WORK"', "work $?")
resize(40, 120)
ask("until [ \"$(stty size)\" != '31 97' ]; do sleep 0.05; done", "$(stty size)")
for key, word in ("\x03", "interrupted"), ("\x1a", "stopped"):
    expect("sh -c 'echo wait''ing; exec sleep 600'\r", "(waiting)")
    expect(key, "(prompt>)")
    ask("s=$?", word + " $s")
os.write(master, b"kill -9 %1; disown -a; exit 6\r")
print("exit", session.wait())
print("restored", termios.tcgetattr(slave) == before)
