"""Runs its arguments, which start a shell on the host local2, as a user at a terminal would."""

import fcntl
import os
import struct
import subprocess
import sys
import termios

master, slave = os.openpty()
screen = b""


def resize(rows: int, columns: int) -> None:
    fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))


def converse(keys: str, expected: str) -> None:
    global screen
    os.write(master, keys.encode())
    while expected.encode() not in screen:
        more = os.read(master, 4096)
        print(more, flush=True)
        screen += more
    screen = screen.partition(expected.encode())[2]


def take_terminal() -> None:
    os.setsid()
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


resize(31, 97)
before = termios.tcgetattr(slave)
step = subprocess.Popen(
    sys.argv[1:], stdin=slave, stdout=slave, stderr=slave, preexec_fn=take_terminal,
    env={**os.environ, "SHELL": "/bin/sh", "PS1": "prompt>"},
)
converse("", "prompt>")
converse("echo $QTETHER_HOST $(stty size)\r", "local2 31 97")
resize(40, 120)
converse("until [ \"$(stty size)\" != '31 97' ]; do sleep 0.05; done; stty size\r", "40 120")
converse("sh -c 'echo wait''ing; exec sleep 600'\r", "waiting")
converse("\x03", "prompt>")
converse("echo status $?; exit 6\r", "status 130")
assert step.wait() == 6
assert termios.tcgetattr(slave) == before, "the terminal was left changed"
