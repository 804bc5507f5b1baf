"""Stand-ins for the other end of a first hop, for tests inside a lab."""

import socket
import ssl
import subprocess
import sys

TIMEOUT_S = 60


def context(protocol: ssl._SSLMethod, pem: str) -> ssl.SSLContext:
    tls = ssl.SSLContext(protocol)
    tls.check_hostname = False
    tls.verify_mode = ssl.CERT_NONE
    tls.load_cert_chain(pem)
    return tls


def drain(sock: socket.socket) -> None:
    try:
        while sock.recv(65536):
            pass
    except ConnectionError:
        pass


def record(port: str, pem: str) -> None:
    """Play rsh_daemon on loopback, print the command's credential, and send it back."""
    with socket.create_server(("127.0.0.1", int(port))) as listener:
        sock = context(ssl.PROTOCOL_TLS_SERVER, pem).wrap_socket(
            listener.accept()[0], server_side=True)
        credential = sock.makefile("rb").readline()
        print(credential.decode(), end="")
        sock.sendall(credential)
        drain(sock)


def present(host: str, port: str) -> None:
    """Play rsh_command with standard input as the credential, and print the answer."""
    # Python has no pre-shared keys, by which the pair's sessions are anonymous.
    command = ["openssl", "s_client", "-quiet", "-connect", f"{host}:{port}",
               "-psk_identity", "qtether-anonymous", "-psk", "00" * 32]
    answer = subprocess.run(command, capture_output=True, timeout=TIMEOUT_S, check=False)
    if not answer.stdout:
        sys.exit(answer.stderr.decode())
    print(answer.stdout.splitlines()[0].decode())


def say(host: str, port: str) -> None:
    """Send standard input without TLS, and wait until the other end hangs up."""
    with socket.create_connection((host, int(port))) as sock:
        try:
            sock.sendall(sys.stdin.buffer.read())
        except ConnectionError:
            return
        drain(sock)


def babble(port: str) -> None:
    """Answer a bounded number of connections with a megabyte that is no commlib."""
    with socket.create_server(("", int(port))) as listener:
        for _ in range(100):
            with listener.accept()[0] as sock:
                try:
                    sock.sendall(b"HTTP/1.0 400 \x1b[2J" + b"x" * 2**20)
                except ConnectionError:
                    pass


def sink(port: str) -> None:
    """Swallow one connection."""
    with socket.create_server(("", int(port))) as listener:
        drain(listener.accept()[0])


def flood(host: str, port: str) -> None:
    """Send 300 MB as fast as the link takes it."""
    with socket.create_connection((host, int(port))) as sock:
        for _ in range(300):
            sock.sendall(bytes(2**20))


if __name__ == "__main__":
    socket.setdefaulttimeout(TIMEOUT_S)
    globals()[sys.argv[1]](*sys.argv[2:])
