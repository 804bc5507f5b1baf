"""Sends a job's leader a launch on local1, and prints the type of each record that comes back.

visitor.py ticket TICKET MARK   with the key of the ticket, posing as an agent and as a client
visitor.py guest TICKET MARK    the same, after a HELLO that asks to enter the job
visitor.py socket NAME MARK     on the job's own socket, which shows that the launch is well formed

The launch makes the file MARK.
"""

import json
import re
import socket
import ssl
import struct
import subprocess
import sys
from pathlib import Path

PROTOCOL = (Path(__file__).parents[2] / "lib/wire/proto.x").read_text()
QT = {name: int(value) for name, value in re.findall(r"QT_(\w+) = (\d+)", PROTOCOL)}


def words(*numbers: int) -> bytes:
    return struct.pack(f">{len(numbers)}I", *numbers)


def opaque(data: bytes) -> bytes:
    return words(len(data)) + data + bytes(-len(data) % 4)


def launch(node: int, mark: str) -> bytes:
    argv = opaque(f"touch\0{mark}\0".encode())
    rest = words(0, 0, 0, 0o22, 4096, 1) + opaque(words(0, 0)) + words(0, 0)
    return opaque(words(node, 1, 0, 0, QT["LAUNCH"], 0) + argv + rest)


def read_until(peer: socket.socket, last: int) -> None:
    stream = peer.makefile("rb")
    while head := stream.read(4):
        record = stream.read(struct.unpack(">I", head)[0])
        if len(record) < 20:
            print("frame", record.hex())
            continue
        (kind,) = struct.unpack_from(">I", record, 16)
        print("message", kind)
        if kind == last:
            return


def by_ticket(path: str, mark: str, guest: int = 0) -> None:
    with open(path, encoding="utf-8") as file:
        ticket = json.load(file)
    der = bytes.fromhex(ticket["key"].replace(":", ""))
    subprocess.run("openssl pkey -inform DER -out key.pem".split(), input=der, check=True)
    subprocess.run("openssl req -x509 -key key.pem -subj /CN=v -out cert.pem".split(), check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    context.load_cert_chain("cert.pem", "key.pem")
    port = int(ticket["addresses"].split(",")[0])
    with context.wrap_socket(socket.create_connection(("127.0.0.1", port), 60)) as peer:
        as_agent = opaque(words(QT["SEGMENT"], 2, 1, 1, 0, 0, 0, 0, 0) + opaque(launch(2, mark)))
        as_client = opaque(words(0, 0, 0, 0, QT["ATTACH"], QT["PROTOCOL"], 2)) + launch(1, mark)
        end = opaque(words(0, 0, 0, 0, QT["END_JOB"]))
        hello = opaque(words(QT["HELLO"], QT["PROTOCOL"], guest, 0))
        peer.sendall(hello + as_agent + as_client + end)
        read_until(peer, QT["STATUS"])


def by_socket(name: str, mark: str) -> None:
    with socket.socket(socket.AF_UNIX) as peer:
        peer.settimeout(60)
        peer.connect("\0" + name)
        peer.sendall(opaque(words(0, 0, 0, 0, QT["ATTACH"], QT["PROTOCOL"], 2)) + launch(1, mark))
        read_until(peer, QT["EXITED"])


if __name__ == "__main__":
    if sys.argv[1] == "socket":
        by_socket(sys.argv[2], sys.argv[3])
    else:
        by_ticket(sys.argv[2], sys.argv[3], 2 if sys.argv[1] == "guest" else 0)
