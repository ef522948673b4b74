"""What bench/live measures with: a running job, and an HTTP client and server that do nothing but transfer."""
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from http.client import HTTPConnection
from pathlib import Path
from typing import IO, Any

PATIENCE = 30
# Writes the file that is named after it to standard output.
SEND_FILE = [sys.executable, "-c", "import os, sys\nfile = os.open(sys.argv[1], os.O_RDONLY)\nwhile os.sendfile(1, file, None, 1 << 30): pass"]


def seconds_for(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def relay_times(pause: float, count: int) -> list[float]:
    """How long a line takes through a process that only copies it from one TCP connection to another."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        sender, inlet = socket.create_connection(listener.getsockname()), listener.accept()[0]
        outlet, receiver = socket.create_connection(listener.getsockname()), listener.accept()[0]

    def pass_line() -> None:
        sender.sendall(b"line\n")
        receiver.recv(100)

    times = []
    with inlet, outlet, receiver, subprocess.Popen("cat", stdin=inlet.fileno(), stdout=outlet.fileno()), sender:
        for _ in range(count):
            time.sleep(pause)
            times.append(seconds_for(pass_line))
    return times


class Job:
    """`weir run` in a folder of its own. Its source is named `in`."""

    def __init__(self, weir: str, work: Path, steps: str, stdin: IO[bytes] | None = None) -> None:
        self.weir = weir
        self.file = Path(tempfile.mkdtemp(dir=work)) / "job.toml"
        self.file.write_text(steps)
        self.environment = {**os.environ, "WEIR_CONTROL_DIR": str(work / "control")}
        self.process = subprocess.Popen([weir, "run", "--quiet", self.file], stdin=stdin, stdout=subprocess.PIPE, env=self.environment)

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.file.parent)

    def finish(self) -> None:
        if self.process.wait() != 0:
            raise RuntimeError("the job failed")

    def line(self) -> None:
        if not (self.process.stdout and self.process.stdout.readline()):
            raise RuntimeError("the job ended early")

    def seconds_between_lines(self) -> float:
        self.line()
        return seconds_for(self.line)

    def wait_for(self, name: str, condition: Callable[[dict[str, Any]], object]) -> dict[str, Any]:
        """Returns a step's status once it meets the condition."""
        deadline = time.monotonic() + PATIENCE
        step: dict[str, Any] = {}
        while self.process.poll() is None and time.monotonic() < deadline:
            answer = subprocess.run([self.weir, "status", "--json", self.file], capture_output=True, env=self.environment)
            if answer.returncode == 0 and (status := json.loads(answer.stdout))["phase"] == "running":
                step = next(step for step in status["steps"] if step["name"] == name)
                if condition(step):
                    return step
            time.sleep(0.05)
        raise RuntimeError(f"gave up on step {name}: {step}")

    def port(self) -> int:
        return int(self.wait_for("in", lambda step: bool(step["address"]))["address"].rpartition(":")[2])

    def connect(self) -> socket.socket:
        connection = socket.create_connection(("127.0.0.1", self.port()))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection

    def cpu_seconds(self) -> float:
        threads = Path(f"/proc/{self.process.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

    def memory(self, field: str) -> int:
        """In bytes, from /proc/PID/status."""
        return 1024 * int(Path(f"/proc/{self.process.pid}/status").read_text().split(f"{field}:")[1].split()[0])


class BareHttpServer:
    """Reads each request and answers 204, for one connection at a time."""

    def __init__(self) -> None:
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        threading.Thread(target=self.serve, daemon=True).start()

    def serve(self) -> None:
        while self.listener.fileno() >= 0:
            with self.listener.accept()[0] as connection, connection.makefile("rb") as stream:
                size = 0
                for line in stream:
                    if line.lower().startswith(b"content-length:"):
                        size = int(line.split(b":")[1])
                    elif line == b"\r\n":
                        stream.read(size)
                        connection.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")

    def close(self) -> None:
        self.listener.close()


def post_all(port: int, bodies: list[bytes]) -> None:
    connection = HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
    for body in bodies:
        while True:
            connection.request("POST", "/", body, {"Content-Type": "text/csv"})
            answer = connection.getresponse()
            reason = answer.read()
            if answer.status // 100 == 2:
                break
            if answer.status not in (429, 503):
                raise RuntimeError(f"{answer.status}: {reason!r}")
    connection.close()
