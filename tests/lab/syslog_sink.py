"""Prints what is sent to /dev/log on one lab host. Run it there as root, after own_dev_log."""

import os
import socket

sink = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
sink.bind("/run/dev-log")
os.chmod("/run/dev-log", 0o666)
print("listening on", socket.gethostname(), flush=True)
while True:
    print(sink.recv(65536).decode(errors="replace"), flush=True)
