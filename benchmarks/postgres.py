"""A PostgreSQL server of our own on loopback, for benchmarks and tests."""

import os
import shutil
import socket
import subprocess
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

_MEMORY = Path("/dev/shm")


class Postgres:
    """It refuses to run as root, so then it runs as nobody."""

    def __init__(self, programs: Path, folder: Path, *, fsync: bool) -> None:
        self._programs, self._folder, self._fsync = programs, folder, fsync
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(folder, self._user)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        self._run("initdb", "-U", "tests", "--auth=trust", "--no-sync", "-E", "UTF8", "--locale=C")
        self.start()

    def start(self) -> None:
        options = f"-p {self._port} -h 127.0.0.1 -k {self._folder} -c fsync={self._fsync}"
        self._run("pg_ctl", "start", "-w", "-l", "log", "-o", options)

    def stop(self, mode: str = "fast") -> None:
        self._run("pg_ctl", "stop", "-w", "-m", mode)

    def new_database(self) -> str:
        import psycopg

        server, name = f"postgresql://tests@127.0.0.1:{self._port}", f"test_{uuid.uuid4().hex}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def _run(self, program: str, *arguments: str) -> None:
        command = [self._programs / program, "-D", "data", *arguments]
        subprocess.run(command, cwd=self._folder, user=self._user, check=True, capture_output=True)


def server_programs() -> Path | None:
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")]
    return None if found[0] is None else Path(found[0]).resolve().parent


@contextmanager
def temporary_server(programs: Path, *, fsync: bool) -> Iterator[Postgres]:
    # Each database is hundreds of files, and deleting them from a disk can take a second.
    roomy = _MEMORY.is_dir() and shutil.disk_usage(_MEMORY).free > 4 * 2**30
    with TemporaryDirectory(dir=_MEMORY if roomy and not fsync else None) as folder:
        server = Postgres(programs, Path(folder), fsync=fsync)
        try:
            yield server
        finally:
            server.stop("immediate")
