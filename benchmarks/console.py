"""Speed of the review desk's pages, and of scoring beside them: `python -m benchmarks.console`."""

import argparse
import os
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2
import numpy as np
import orjson
import polars as pl
import sqlalchemy as sa

import frauddesk
from benchmarks.load import SECRETS, Server, request, running
from benchmarks.tables import print_table
from frauddesk.api.desk import add_user
from frauddesk.config.durations import DAY, HOUR
from frauddesk.config.serving import Serving
from frauddesk.data.simulator import ROLES, simulate
from frauddesk.models.scorer import Reason
from frauddesk.serving import startup
from frauddesk.serving.session import DecisionRequest
from frauddesk.store import desk_tables, indexing, tables
from frauddesk.store.database import wall_clock
from frauddesk.store.sql import read_frame, write_frame

CONNECTIONS = 16
REPEATS = 20
RULE = "one in fifty"
PAGES_A_SECOND = 5  # fifty analysts, each opening a page every ten seconds
DAYS = 160  # in which a simulated card makes a little over fifty payments


def train(folder: Path) -> None:
    simulation = simulate(cards=300, days=150)
    frauddesk.train(
        simulation.transactions,
        labels=[simulation.chargebacks],
        **ROLES,
        review_capacity=100,
        model="trees",
        out=folder,
    )


def build(bundle: Path, db: str, decisions: int, open_cases: int, spare: int) -> list[dict]:
    """Fill the database, and return `spare` payments that come after all of it."""
    simulation = simulate(cards=(decisions + spare) // 50, days=DAYS)
    rows = simulation.transactions.sort("time").tail(decisions + spare)
    past, later = rows.head(decisions - 1), rows.slice(decisions - 1).cast(pl.String).to_dicts()
    labels = simulation.chargebacks.join(past, on="transaction_id", how="semi")
    runtime = startup.start(frauddesk.load_bundle(bundle), past, [labels], Serving(db=db))
    with closing(runtime):
        with runtime.session() as desk:
            desk.decide([DecisionRequest(later[0] | {"amount": "0.01"})])
        with runtime.database.writing() as connection:
            # Every earlier transaction gets a copy of that one real decision.
            log, real = tables.log.c, tables.decisions.c
            copies = sa.select(log.seq, *list(real)[1:]).join(tables.decisions, log.seq < real.seq)
            copies = copies.where(log.kind.concat("") == "transaction")
            connection.execute(tables.decisions.insert().from_select(real.keys(), copies))
            add_declines(connection)
            add_cases(connection, open_cases)
            if connection.dialect.name == "postgresql":
                connection.exec_driver_sql("ANALYZE")
    return later[1:]


def add_declines(connection: sa.Connection) -> None:
    """A rule declines one payment in fifty, and the desk's index learns of every decision."""
    made = tables.decisions.c
    reasons = [Reason(f"rule:{RULE}", "decline", 0.0, f"rule “{RULE}” says decline: amount > 0")]
    declined = {"decision": "decline", "reasons": orjson.dumps(reasons).decode()}
    connection.execute(tables.decisions.update().where(made.seq % 50 == 0), declined)
    indexing.add_decisions(connection, connection.scalars(sa.select(made.seq)).all())


def add_cases(connection: sa.Connection, count: int) -> None:
    """As many open cases, twice as many closed in the last 30 days, and their audit log."""
    log, seen, now = tables.log.c, desk_tables.sightings.c, wall_clock()
    query = sa.select(log.seq, log.id, log.amount, seen.customer)
    query = query.join(desk_tables.sightings, seen.seq == log.seq).where(seen.seq % 7 == 0)
    rows = read_frame(connection, query).sample(fraction=1, shuffle=True, seed=0)
    waiting = rows.unique("customer", keep="first", maintain_order=True).head(count)
    judged = rows.join(waiting, on="seq", how="anti").head(2 * count)
    number, is_open = pl.col("case_id"), pl.col("case_id") > len(judged)
    age = pl.when(is_open).then(number * 7919 % 20 * HOUR).otherwise(number % 29 * DAY)
    verdict = pl.when(number % 5 == 0).then(pl.lit("fraud")).otherwise(pl.lit("legitimate"))
    alerts = pl.concat([judged, waiting]).with_columns(case_id=pl.int_range(pl.len()) + 1)
    alerts = alerts.with_columns(
        opened_at=now - age,
        due_at=now - age + DAY,
        probability=0.2,
        at_risk=0.2 * pl.col("amount"),
        reason=pl.lit("this card has not used this device in the last 90 days"),
        fallback=pl.lit("approve"),
        revision=0,
        action=pl.when(~is_open).then(pl.lit("approve")),
        stopped=pl.when(~is_open).then(number % 5 == 0),
        verdict=pl.when(~is_open).then(verdict),
        analyst=pl.when(~is_open).then(pl.format("analyst{}", number % 50)),
        judged_at=pl.when(~is_open).then(now - age),
        reported=pl.when(~is_open & (number % 23 == 0)).then(True),
    )
    shared = ["customer", "opened_at", "due_at", "amount", "at_risk", "reason", "verdict"]
    label = pl.format("card_{}", number)
    cases = alerts.select(*shared, "revision", label=label, closed_at="judged_at", alerts=1)
    line = {"at": "opened_at", "actor": "analyst", "detail": "id", "action": pl.lit("judge")}
    lines = alerts.drop_nulls("analyst").select("case_id", **line)
    connection.execute(desk_tables.alerts.delete())
    write_frame(connection, desk_tables.cases, cases)
    write_frame(connection, desk_tables.alerts, alerts.drop("customer"))
    write_frame(connection, desk_tables.audit, pl.concat([lines] * 5))


def pages(
    client: httpx2.Client, password: str, cases: int, payments: list[dict]
) -> dict[str, Callable[[], object]]:
    def field(name: str, page: httpx2.Response) -> str:
        return re.search(rf'name="{name}" value="([^"]*)"', page.text)[1]

    def post(path: str, **fields: str) -> httpx2.Response:
        return client.post(path, data={"csrf": csrf} | fields).raise_for_status()

    def get(path: str) -> Callable[[], object]:
        return lambda: client.get(path).raise_for_status()

    def judge() -> None:
        page = shown.pop()
        form = {name: field(name, page) for name in ("alert", "revision")}
        shown.append(post(f"{page.url.path}/verdict", verdict="legitimate", then="next", **form))

    csrf = field("csrf", client.get("/sign-in"))
    csrf = field("csrf", post("/sign-in", name="lead", password=password))
    shown, numbers = [post("/next")], cycle(range(1, 3 * cases, 97))
    busiest = pl.Series([payment["merchant"] for payment in payments]).mode().min()
    merchant = post("/search", q=busiest).url.path
    cards = cycle(payment["card"] for payment in payments)
    declines = client.get("/payments?decision=decline").text
    links, ids = map(cycle, zip(*re.findall(r'"(/payments/\d+)">([^<]+)', declines), strict=True))
    return {
        "Payments": get("/payments"),
        "Payments, declined": get("/payments?decision=decline"),
        "Payments, by rule and outcome": get(f"/payments?rule={RULE}&outcome=fraud"),
        "Payments, of an amount that none has": get("/payments?least=1e12"),
        "Payments, the busiest merchant's frauds": get(
            f"/payments?entity={merchant.rpartition('/')[2]}&outcome=fraud"
        ),
        "Payment": lambda: get(next(links))(),
        "Search for an id, and its page": lambda: post("/search", q=next(ids)),
        "Search for a card, and its page": lambda: post("/search", q=next(cards)),
        "The busiest merchant": get(merchant),
        "Queue": get("/"),
        "Queue, by deadline, last page": get(f"/?order=deadline&start={cases - 50}"),
        "Queue, closed": get("/?view=closed"),
        "Filter of closed cases": lambda: post("/filter", q="card_123", view="closed"),
        "Case": lambda: get(f"/cases/{next(numbers)}")(),
        "Verdict, and the next case": judge,
        **{name: get(f"/{name.lower()}") for name in ("Overview", "Disagreements", "Record")},
        "Results": get("/results"),
        "Results, a year by country": get("/results?days=365&by=country"),
        **{name: get(f"/{name.lower()}") for name in ("Chargebacks", "Lists", "People")},
    }


def timed(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return 1000 * (time.perf_counter() - started)


def page_rows(actions: dict[str, Callable[[], object]]) -> Iterator[list[str]]:
    for name, action in actions.items():
        waits = [timed(action) for _ in range(REPEATS)]
        yield [name, f"{np.median(waits):.0f}", f"{max(waits):.0f}"]


def scoring_row(
    name: str, server: Server, requests: list[bytes], actions: list[Callable[[], object]]
) -> list[str]:
    page_waits = []
    with ThreadPoolExecutor(1) as pool:
        scoring = pool.submit(server.send, requests, CONNECTIONS)
        for action in cycle(actions):
            if scoring.done():
                break
            page_waits.append(timed(action))
            time.sleep(max(1 / PAGES_A_SECOND - page_waits[-1] / 1000, 0))
        seconds, waits, _ = scoring.result()
    slow = [f"{wait:.1f}" for wait in 1000 * np.quantile(waits, [0.5, 0.99])]
    beside = f"{np.median(page_waits):.0f}, {max(page_waits):.0f}" if page_waits else ""
    return [name, f"{len(waits) / seconds:,.0f}", *slow, beside]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--decisions", type=int, default=1_000_000)
    parser.add_argument("--requests", type=int, default=10_000, help="For each run of scoring.")
    parser.add_argument("--db", help="An empty PostgreSQL database; by default a new SQLite file.")
    options = parser.parse_args()
    os.environ.update(SECRETS)
    cases, count = options.decisions // 100, options.requests

    with TemporaryDirectory() as name:
        bundle, db = Path(name, "model"), options.db or str(Path(name, "frauddesk.db"))
        train(bundle)
        payments = build(bundle, db, options.decisions, cases, 2 * count + 500)
        requests = [request("/v1/decisions", payment) for payment in payments]
        password = add_user("lead", role="admin", db=db)
        with (
            running("frauddesk", "serve", bundle, "--db", db) as server,
            httpx2.Client(trust_env=False, follow_redirects=True, timeout=60) as client,
        ):
            client.base_url = f"http://127.0.0.1:{server.port}"
            actions = pages(client, password, cases, payments)
            title = f"Pages, with {options.decisions:,} decisions and {cases:,} open cases"
            print_table(title, ["Page", "Median, ms", "Slowest, ms"], page_rows(actions))
            server.send(requests[:500], CONNECTIONS)
            busy = f"{PAGES_A_SECOND} pages a second"
            print_table(
                f"Scoring flat out, on {CONNECTIONS} connections",
                ["Beside it", "Decisions/s", "p50, ms", "p99, ms", "Pages: median, slowest, ms"],
                [
                    scoring_row("nothing", server, requests[500 : 500 + count], []),
                    scoring_row(busy, server, requests[500 + count :], list(actions.values())),
                ],
            )


if __name__ == "__main__":
    main()
