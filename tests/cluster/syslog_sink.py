"""Prints what is sent to /dev/log on one lab host. Run it there as root.

The lab's hosts share the machine's /dev, so it first gives its own host a /dev of its own.
"""

import os
import socket
import subprocess

os.mkdir("/run/dev")
subprocess.run(["mount", "--make-rprivate", "/dev"], check=True)
subprocess.run(["mount", "--rbind", "/dev", "/run/dev"], check=True)
os.mkdir("/run/new-dev")
for name in set(os.listdir("/run/dev")) - {"log"}:
    os.symlink(f"/run/dev/{name}", f"/run/new-dev/{name}")
sink = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
sink.bind("/run/new-dev/log")
os.chmod("/run/new-dev/log", 0o666)
subprocess.run(["mount", "--bind", "/run/new-dev", "/dev"], check=True)
print("listening on", socket.gethostname(), flush=True)
while True:
    print(sink.recv(65536).decode(errors="replace"), flush=True)
