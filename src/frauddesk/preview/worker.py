"""Runs a large preview in a process of its own, so that the service keeps its interpreter."""

import pickle
import subprocess
import sys
from collections.abc import Mapping
from contextlib import closing

from frauddesk.bundle.bundle import Bundle
from frauddesk.errors import InputError
from frauddesk.preview.run import Preview, preview
from frauddesk.store.database import Database
from frauddesk.store.log import Log

SMALL_LOG = 20_000  # entries, which are previewed in less time than a process takes to start


def preview_beside_service(
    database: Database,
    current: Bundle,
    proposed: Bundle,
    days: int,
    cards: Mapping[str, str],
) -> Preview:
    with database.reading() as connection:
        if (log := Log(connection)).head <= SMALL_LOG:
            return preview(log, current, proposed, days=days, cards=cards)
    place = database.path or database.engine.url.render_as_string(hide_password=False)
    # Not multiprocessing, which would run the script that started the service a second time.
    done = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=pickle.dumps((place, current, proposed, days, cards)),
        stdout=subprocess.PIPE,
        check=True,
    )
    result: Preview | InputError = pickle.loads(done.stdout)
    if isinstance(result, InputError):
        raise result
    return result


def _main() -> None:
    place, current, proposed, days, cards = pickle.load(sys.stdin.buffer)
    result: Preview | InputError
    try:
        database = Database(place, create=False)
        with closing(database), database.blamed(), database.reading() as connection:
            result = preview(Log(connection), current, proposed, days=days, cards=cards)
    except InputError as error:
        result = error
    pickle.dump(result, sys.stdout.buffer)


if __name__ == "__main__":
    _main()
