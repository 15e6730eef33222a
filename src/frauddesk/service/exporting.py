"""Everything that the desk exports."""

from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import sqlalchemy as sa

from frauddesk.data.export import write_table
from frauddesk.service.chain.exporting import transfers
from frauddesk.store.exports import audit_pages, case_pages

TABLES: dict[str, Callable[[sa.Connection], Iterable[pl.DataFrame]]] = {
    "cases": case_pages,
    "audit": audit_pages,
    "transfers": lambda connection: [transfers(connection)],
}


def write_export(connection: sa.Connection, table: str, out: Path) -> int:
    """Returns the number of rows. The pages wait on disk, so memory never holds them all."""
    files, rows = list[Path](), 0
    with TemporaryDirectory() as folder:
        for number, page in enumerate(TABLES[table](connection)):
            files.append(Path(folder, f"{number}.parquet"))
            write_table(page, files[-1])
            rows += len(page)
        write_table(pl.scan_parquet(files, glob=False), out)
    return rows
