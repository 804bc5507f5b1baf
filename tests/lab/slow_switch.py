"""usage: slow_switch.py MS

Stands in for a lab's switch br0, and holds every frame back for MS milliseconds. It is for kernels
without netem. Run it in the lab's own network namespace. It prints "ready", and gives the work back
to br0 when its input ends.
"""

import select
import socket
import subprocess
import sys
import time
from collections import deque

ETH_P_ALL = 3
SOL_PACKET, PACKET_VNET_HDR = 263, 15
VNET_HDR_SIZE = 10  # it carries the checksums and segments that veth leaves undone
SO_RCVBUFFORCE = 33


def switch(wire: socket.socket, ports: set[str], delay: float) -> None:
    port_of: dict[bytes, str] = {}
    held: deque[tuple[float, str, bytes]] = deque()
    while True:
        wait = max(held[0][0] - time.monotonic(), 0) if held else None
        ready = select.select([wire, sys.stdin], [], [], wait)[0]
        if sys.stdin in ready:
            return
        if ready:
            frame, (port, _, kind, _, sender) = wire.recvfrom(1 << 17)
            if port in ports and kind != socket.PACKET_OUTGOING:
                port_of[sender] = port
                held.append((time.monotonic() + delay, port, frame))
        while held and held[0][0] <= time.monotonic():
            _, origin, frame = held.popleft()
            known = port_of.get(frame[VNET_HDR_SIZE:][:6])
            for port in [known] if known else ports - {origin}:
                wire.sendto(frame, (port, 0))


def main() -> None:
    delay = float(sys.argv[1]) / 1000
    ports = {name for _, name in socket.if_nameindex() if name.startswith("p0-")}
    if not ports:
        sys.exit("slow_switch.py: this is not a lab's network namespace")
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(ETH_P_ALL)) as wire:
        wire.setsockopt(SOL_PACKET, PACKET_VNET_HDR, 1)
        wire.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 16 << 20)
        subprocess.run(["ip", "link", "set", "br0", "down"], check=True)
        try:
            print("ready", flush=True)
            switch(wire, ports, delay)
        finally:
            subprocess.run(["ip", "link", "set", "br0", "up"], check=True)


if __name__ == "__main__":
    main()
