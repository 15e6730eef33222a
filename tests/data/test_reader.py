from collections import Counter
from datetime import datetime

import polars as pl

from frauddesk.config import load_settings
from frauddesk.data.files import Table
from frauddesk.data.reader import Reader


def test_a_piece_of_each_labels_file_is_read_as_the_whole_file_is():
    payments = Table.of("payments", pl.DataFrame({"id": ["a", "b"], "time": ["2024-01-01"] * 2}))
    dates = {"europe": ["13/04/2024", "02/03/2024"], "america": ["04/13/2024", "03/02/2024"]}
    files = [
        Table.of(name, pl.DataFrame({"id": ["a", "b"], "reported": [f"{d} 12:00" for d in days]}))
        for name, days in dates.items()
    ]
    settings = load_settings(time="time", id="id", label_time="reported", date_order="dmy")
    reader, _ = Reader.of(payments, files, settings, Counter())

    second = (payments.frame["id"] == "b").to_numpy()
    piece = reader.read(payments.where(second), [file.where(second) for file in files], Counter())
    known_at = [source.known_at.astype("datetime64[us]").item() for source in piece.reports]
    assert known_at == [datetime(2024, 3, 2, 12)] * 2
