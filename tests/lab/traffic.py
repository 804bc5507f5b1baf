"""Traffic for port forwards, on loopback.

serve FILE             write a port to FILE, echo there, and after each caller's end send "end"
call PORT COUNT BYTES  COUNT callers at once check that echo
stall PORT             others get through while a caller that does not read has filled its own
abandon PORT           the same, but that caller then leaves without reading
hold PORT FILE         take PORT on both loopback addresses, and create FILE
"""

import contextlib
import os
import random
import select
import signal
import socket
import socketserver
import sys
from concurrent.futures import ThreadPoolExecutor

LIFE_SECONDS = 300
STALLED_MAX = 256 << 20


class Echo(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        try:
            while data := self.request.recv(65536):
                self.request.sendall(data)
            self.request.sendall(b"end")
        except ConnectionError:
            pass


class Server(socketserver.ThreadingTCPServer):
    request_queue_size = 2048
    daemon_threads = True


def announce(path: str, text: str) -> None:
    with open(path + ".tmp", "w") as file:
        file.write(text)
    os.rename(path + ".tmp", path)


def serve(path: str) -> None:
    with Server(("127.0.0.1", 0), Echo) as server:
        announce(path, str(server.server_address[1]))
        server.serve_forever()


def call_once(port: int, seed: int, size: int) -> None:
    data = random.Random(seed).randbytes(size)
    with socket.create_connection(("127.0.0.1", port)) as peer, ThreadPoolExecutor() as pool:
        echo = pool.submit(peer.makefile("rb").read)
        peer.sendall(data)
        peer.shutdown(socket.SHUT_WR)
        assert echo.result() == data + b"end", f"caller {seed} got {len(echo.result())} other bytes"


def call(port: int, count: int, size: int) -> None:
    with ThreadPoolExecutor(min(count, 64)) as pool:
        list(pool.map(lambda seed: call_once(port, seed, size), range(count)))
    print(f"{count} echoed")


def stall(port: int, abandon: bool) -> None:
    with socket.create_connection(("127.0.0.1", port)) as peer:
        peer.setblocking(False)
        sent = 0
        while select.select([], [peer], [], 1)[1]:
            sent += peer.send(bytes(65536))
            assert sent < STALLED_MAX, "nothing pauses the writer"
        call(port, 2, 1 << 20)
        if not abandon:
            peer.setblocking(True)
            peer.shutdown(socket.SHUT_WR)
            assert peer.makefile("rb").read() == bytes(sent) + b"end"


def hold(port: int, path: str) -> None:
    with socket.create_server(("127.0.0.1", port)), contextlib.ExitStack() as more:
        with contextlib.suppress(OSError):  # a host without IPv6
            more.enter_context(socket.create_server(("::1", port), family=socket.AF_INET6))
        announce(path, "")
        signal.pause()


signal.alarm(LIFE_SECONDS)
verb, *words = sys.argv[1:]
if verb == "serve":
    serve(words[0])
elif verb == "call":
    call(*map(int, words))
elif verb in ("stall", "abandon"):
    stall(int(words[0]), verb == "abandon")
else:
    hold(int(words[0]), words[1])
