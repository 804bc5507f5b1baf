"""usage: flood.py ADDRESS PORT SECONDS

Troubles a port of the test's own job: garbage, half a TLS record, silence, and callers that hang
up at once. Prints "flooding" once under way, and at the end how many connections it made.
"""

import collections
import ipaddress
import random
import resource
import socket
import sys
import time

address, port, seconds = sys.argv[1], int(sys.argv[2]), min(float(sys.argv[3]), 120)
if not any(ipaddress.ip_address(address) in ipaddress.ip_network(net)
           for net in ("127.0.0.0/8", "10.77.0.0/24")):
    sys.exit("only loopback and the lab's hosts may be flooded")

HELD, MOST = 600, 50000
resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
dice = random.Random(1)
held: collections.deque[socket.socket] = collections.deque()
made = tries = 0
end = time.monotonic() + seconds
while time.monotonic() < end and tries < MOST:
    tries += 1
    try:
        caller = socket.create_connection((address, port), timeout=5)
        made += 1
        kind = made % 5
        if kind == 0:
            caller.sendall(dice.randbytes(dice.choice((1, 100, 20000))))
        elif kind in (1, 2):
            caller.sendall(b"\x16\x03\x01\x3f\xff\x01")
        if kind == 3:
            caller.close()
        else:
            held.append(caller)
    except OSError:
        pass
    if len(held) > HELD:
        held.popleft().close()
    if tries == 1000:
        print("flooding", flush=True)
    if tries > 1000:
        time.sleep(0.001)
print(made)
