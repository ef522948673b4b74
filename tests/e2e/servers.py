"""Servers that tests and benchmarks start for themselves, on loopback: Debian's PostgreSQL, and librdkafka's
mock of a Kafka cluster."""
import csv
import ctypes
import io
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path
from typing import Any


def reserve_port() -> socket.socket:
    """While the socket is open, the system gives its port to nobody else. A server that sets SO_REUSEADDR can take it."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder


class Postgres:
    """A new cluster in a temporary folder. The user `weir` may do anything, with PASSWORD."""

    PASSWORD = "correct-horse-battery"

    def __init__(self, *settings: str) -> None:
        self.bin = max(Path("/usr/lib/postgresql").glob("*/bin/initdb")).parent
        self.settings = settings
        self.folder = Path(tempfile.mkdtemp(prefix="weir-postgres-"))
        self.owner: dict[str, Any] = {}
        if os.getuid() == 0:  # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            self.owner = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
        self.holder = reserve_port()
        self.port = self.holder.getsockname()[1]
        self.url = f"postgresql://weir:{self.PASSWORD}@127.0.0.1:{self.port}/postgres"
        (self.folder / "password").write_text(self.PASSWORD)
        (self.folder / "password").chmod(0o644)
        self.tool("initdb", "-U", "weir", "--pwfile=password", "-A", "md5", "-E", "UTF8", "--locale=C", "--no-sync")
        self.start()

    def tool(self, name: str, *arguments: str) -> None:
        subprocess.run([self.bin / name, "-D", "data", *arguments], cwd=self.folder, check=True,
                       stdout=subprocess.DEVNULL, **self.owner)

    def start(self) -> None:
        settings = [f"port={self.port}", "listen_addresses=127.0.0.1", "unix_socket_directories=", *self.settings]
        self.tool("pg_ctl", "-l", "log", "-o", " ".join(f"-c {setting}" for setting in settings), "start")

    def crash(self) -> None:
        if (self.folder / "data/postmaster.pid").exists():
            self.tool("pg_ctl", "-m", "immediate", "stop")

    def close(self) -> None:
        self.crash()
        self.holder.close()
        shutil.rmtree(self.folder)

    def psql(self) -> list[str]:
        return [str(self.bin / "psql"), "-Xqt", "--csv", "-P", "null=NULL", "-v", "ON_ERROR_STOP=1", self.url]

    def rows(self, sql: str) -> list[list[str]]:
        environment = {**os.environ, "PGTZ": "UTC", "PGCLIENTENCODING": "UTF8", "PGOPTIONS": "-c client_min_messages=error"}
        text = subprocess.check_output([*self.psql(), "-c", sql], encoding="utf-8", env=environment)
        return list(csv.reader(io.StringIO(text)))


class MockKafka:
    """One broker, inside this process. It keeps only about 5 MiB of each partition."""

    def __init__(self) -> None:
        self.library = ctypes.CDLL("librdkafka.so.1")
        conf = self.pointer("conf_new")
        self.library.rd_kafka_conf_set(conf, b"log_level", b"0", None, ctypes.c_size_t(0))
        self.handle = self.pointer("new", 0, conf, None, ctypes.c_size_t(0))
        self.cluster = self.pointer("mock_cluster_new", self.handle, 1)
        self.brokers = ctypes.string_at(self.pointer("mock_cluster_bootstraps", self.cluster)).decode()

    def pointer(self, name: str, *arguments: object) -> ctypes.c_void_p:
        function = getattr(self.library, f"rd_kafka_{name}")
        function.restype = ctypes.c_void_p
        return ctypes.c_void_p(function(*arguments))

    def create(self, topic: str, partitions: int) -> None:
        self.library.rd_kafka_mock_topic_create(self.cluster, topic.encode(), partitions, 1)

    def down(self) -> None:
        self.library.rd_kafka_mock_broker_set_down(self.cluster, 1)

    def up(self) -> None:
        self.library.rd_kafka_mock_broker_set_up(self.cluster, 1)

    def close(self) -> None:
        self.library.rd_kafka_mock_cluster_destroy(self.cluster)
        self.library.rd_kafka_destroy(self.handle)

    def kcat(self, topic: str, *arguments: str, text: str = "") -> str:
        command = ["kcat", "-q", "-b", self.brokers, "-t", topic, *arguments]
        if "-C" in arguments:
            command += ["-X", "fetch.wait.max.ms=10"]
        return subprocess.run(command, input=text, stdout=subprocess.PIPE, encoding="utf-8", check=True, timeout=60).stdout
