"""What the serving benchmarks share: a run's files, servers on loopback, and a light client."""

import asyncio
import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson
import polars as pl

import frauddesk
from benchmarks.runs import settings_of, unlabelled
from frauddesk.config.reading import Reading
from frauddesk.data.files import read_table
from frauddesk.data.rows.order import canonical_order, id_keys

SECRETS = {"FRAUDDESK_API_KEY": "benchmark-key", "FRAUDDESK_CARD_KEY": "b" * 32}
_LENGTH = re.compile(rb"content-length: (\d+)")


@dataclass(frozen=True)
class Run:
    """A standard backtest, and its file cut where the test period starts."""

    folder: Path
    settings: dict[str, Any]
    table: pl.DataFrame
    scores: pl.DataFrame  # in order of arrival

    @classmethod
    def of(cls, name: str, runs: Path, *, labelled: bool = True) -> "Run":
        """A backtest that is already in `runs` is used as it is."""
        settings = settings_of(name) if labelled else unlabelled(name)
        folder = runs / (name if labelled else f"{name}-unlabelled")
        if not (folder / "scores.parquet").exists():
            frauddesk.backtest(out=folder, **settings)
        table = read_table(settings["file"], Reading()).frame
        scores = pl.read_parquet(folder / "scores.parquet")
        time = scores["time"].to_physical().to_numpy()
        arrival = canonical_order(time, lambda rows: id_keys(scores["id"][rows]))
        return cls(folder, settings, table, scores[arrival])

    def history(self, file: Path, *, but_last: int | None = None) -> Path:
        """Write the rows before the test period or, with `but_last`, nearly all rows."""
        later = self.scores["row"].tail(but_last) if but_last else self.scores["row"]
        self.table.filter(~pl.int_range(pl.len()).is_in(later.implode())).write_parquet(file)
        return file

    def payments(self, rows: pl.Series) -> list[dict[str, Any]]:
        hidden = [self.settings.get("label"), *self.settings.get("ignore", ())]
        return self.table[rows].drop(*filter(None, hidden)).to_dicts()


def request(path: str, body: Any) -> bytes:
    content = orjson.dumps(body)
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    head += f"Authorization: Bearer {SECRETS['FRAUDDESK_API_KEY']}\r\n"
    head += f"Content-Length: {len(content)}\r\n\r\n"
    return head.encode() + content


@dataclass(frozen=True)
class Server:
    port: int
    process: subprocess.Popen[bytes]
    start_seconds: float

    def send(
        self, requests: Sequence[bytes], connections: int
    ) -> tuple[float, list[float], list[bytes]]:
        """The seconds that all took, and each one's seconds and answer."""
        waits, answers = [0.0] * len(requests), [b""] * len(requests)
        queue = enumerate(requests)

        async def caller() -> None:
            reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
            for index, message in queue:
                sent = time.perf_counter()
                writer.write(message)
                head = await reader.readuntil(b"\r\n\r\n")
                answers[index] = await reader.readexactly(int(_LENGTH.search(head)[1]))
                waits[index] = time.perf_counter() - sent
                if not head.startswith(b"HTTP/1.1 200"):
                    raise RuntimeError(answers[index].decode())
            writer.close()

        async def callers() -> None:
            await asyncio.gather(*(caller() for _ in range(connections)))

        started = time.perf_counter()
        asyncio.run(callers())
        return time.perf_counter() - started, waits, answers

    def megabytes(self) -> float:
        size = subprocess.check_output(["ps", "-o", "rss=", "-p", str(self.process.pid)])
        return int(size) / 1024


@contextmanager
def running(*arguments: Any, **environment: str) -> Iterator[Server]:
    """Run `python -m ARGUMENTS --port N` until it listens, and kill it afterwards."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", *map(str, arguments), "--port", str(port)]
    started = time.perf_counter()
    with subprocess.Popen(
        command, env=os.environ | SECRETS | environment, stdout=sys.stderr
    ) as process:
        try:
            while not _listens(port):
                if process.poll() is not None or time.perf_counter() - started > 900:
                    raise RuntimeError(f"{arguments[0]} did not start")
                time.sleep(0.05)
            yield Server(port, process, time.perf_counter() - started)
        finally:
            process.kill()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
