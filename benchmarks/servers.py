"""Loopback servers for the download benchmarks. Run as a script, it is the slow one."""

import asyncio
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

SLOW_HOSTS = [f"127.0.0.{number}" for number in range(2, 202)]
_STALLING = set(SLOW_HOSTS[::10])
_LATENCY = 0.2  # seconds


@contextmanager
def nginx(root: Path) -> Iterator[int]:
    """Yield the port on which the folder is served."""
    port = _free_port()
    with tempfile.TemporaryDirectory() as folder:
        temporary = "".join(
            f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        Path(folder, "nginx.conf").write_text(
            f"daemon off; master_process off; pid {folder}/pid; error_log /dev/null;"
            "events { worker_connections 4096; }"
            f"http {{ access_log off; sendfile on; default_type image/jpeg; {temporary}"
            f"server {{ listen 127.0.0.1:{port} backlog=4096; root {root}; }} }}"
        )
        with _running([shutil.which("nginx") or "/usr/sbin/nginx", "-c", f"{folder}/nginx.conf"], "127.0.0.1", port):
            yield port


@contextmanager
def slow_hosts(root: Path) -> Iterator[int]:
    """Every reply takes 200 ms. A tenth of the hosts answer for robots.txt, and never for an image."""
    port = _free_port()
    with _running([sys.executable, __file__, str(root), str(port)], SLOW_HOSTS[-1], port):
        yield port


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def _running(command: Sequence[str], host: str, port: int) -> Iterator[None]:
    with subprocess.Popen(command) as server:
        try:
            while server.poll() is None:
                with suppress(ConnectionError), socket.create_connection((host, port)):
                    break
                time.sleep(0.05)
            yield
        finally:
            server.terminate()


class _Slow(asyncio.Protocol):
    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport = transport

    def data_received(self, request: bytes) -> None:
        path = request.split()[1].decode()
        if path == "/robots.txt" or self.transport.get_extra_info("sockname")[0] not in _STALLING:
            asyncio.get_running_loop().call_later(_LATENCY, self.answer, Path(sys.argv[1] + path))

    def answer(self, file: Path) -> None:
        status, body = (b"200 OK", file.read_bytes()) if file.suffix == ".jpg" else (b"404 Not Found", b"")
        self.transport.write(b"HTTP/1.1 %s\r\nContent-Length: %d\r\n\r\n%s" % (status, len(body), body))


async def _serve() -> None:
    server = await asyncio.get_running_loop().create_server(_Slow, SLOW_HOSTS, int(sys.argv[2]), backlog=1024)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve())
