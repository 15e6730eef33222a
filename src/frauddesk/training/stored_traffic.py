"""What `frauddesk train --db` learns from: the serving bundle, and the service's database."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from frauddesk.arrays import Bools
from frauddesk.bundle.bundle import Bundle
from frauddesk.bundle.published import Published
from frauddesk.config import Settings, load_settings
from frauddesk.config.durations import describe_duration, parse_duration
from frauddesk.data.dataset import Dataset
from frauddesk.data.entities import entity_kinds
from frauddesk.data.files import Table
from frauddesk.data.masking import quoted
from frauddesk.data.outcomes import FRAUD, Outcomes, after_declines
from frauddesk.data.rows.roles import entity_of, key_columns
from frauddesk.data.rows.timing import read_moment
from frauddesk.data.schema import Labelling, Schema
from frauddesk.data.timeline import FEWEST_REPORTS, paid_fraud_curve, settle_timeline
from frauddesk.errors import InputError
from frauddesk.features.catalogue import parse_feature
from frauddesk.features.defaults import LOOK_BACK
from frauddesk.policy.compile import check_syntax
from frauddesk.policy.written import WrittenPolicy
from frauddesk.store import models, policies
from frauddesk.store.cards import with_made_up_cards
from frauddesk.store.lock import opened
from frauddesk.store.log import Log
from frauddesk.store.traffic import StoredTraffic, count_after, present, read_traffic
from frauddesk.training.refit import inherited
from frauddesk.wording import counted

log = logging.getLogger(__name__)

_NAME = "the database"
_ENOUGH_TO_MISS = 100  # live rows, none of which has a column
_LOADED_REPORTS = 0.1  # of a history's frauds; fewer may be live reports that were backdated


@dataclass(frozen=True)
class RefitData:
    """What a refit learns from: the serving bundle and the stored traffic."""

    champion: Bundle  # under the policy in force
    dataset: Dataset  # in which our own declines are unknown
    for_features: Outcomes | None
    settings: Settings
    published: Published


def load_stored(db: str | Path, config: Settings, flags: dict[str, Any]) -> RefitData:
    log.info("Reading the database")
    with opened(db) as database, database.reading() as connection:
        book = Log(connection)
        trained, version = models.serving(book), policies.latest(book)
        champion = policies.applied(trained, version)
        settings = _settings(champion, version.written, config, flags)
        schema, delay = champion.reading, champion.label_delay
        as_of = _moment("--as-of", settings.as_of, schema, day_end=True)
        if settings.label_delay:
            delay = parse_duration(settings.label_delay)
        now = present(book) if as_of is None else min(present(book), as_of)
        window = parse_duration(settings.train_window or "")

        def read(delay: int | None) -> StoredTraffic:
            return read_traffic(
                book,
                champion.model_copy(update={"label_delay": delay}),
                since=now - window,
                look_back=_look_back(champion, settings),
                as_of=as_of,
            )

        traffic = read(delay)
        if estimated := delay is None and not champion.has_model and settings.model != "anomaly":
            delay = _delay_shown(traffic)
            traffic = traffic if delay is None else read(delay)
        ahead = count_after(book, traffic.as_of) if as_of is None else 0

    outcomes, notes = _to_learn_from(traffic, champion)
    if ahead:
        left_out = counted(ahead, "transaction")
        notes.append(f"Left out, as dated well after the rest of the traffic: {left_out}.")
    transactions = with_made_up_cards(traffic.transactions)
    schema, ignored = _roles(champion, transactions.columns, settings)
    if outcomes and not schema.labelling:
        schema = schema.model_copy(update={"labelling": Labelling()})
    columns = pl.DataFrame([own for own in transactions.columns if own.name in schema.columns])
    transactions = replace(transactions, id=transactions.id if schema.id else None, columns=columns)
    timeline = settle_timeline(
        transactions.time,
        outcomes.log if outcomes and outcomes.timed else None,
        schema.clock,
        delay=delay,
        as_of=traffic.as_of,
        test_from=None,
        hold_out=False,
        train_from=_moment("--train-from", settings.train_from, schema),
    )
    timeline = replace(timeline, delay_estimated=estimated and delay is not None)
    frauds = outcomes and int((outcomes.known_before(timeline.end) == FRAUD).sum())
    amount = None if transactions.amount is None else float(np.nansum(transactions.amount))
    source = (
        f"A refit of the model {champion.id}, on the {describe_duration(window)} up to "
        f"{schema.clock.show(int(transactions.time[-1]))}."
    )
    dataset = Dataset(
        name=_NAME,
        transactions=transactions,
        outcomes=outcomes,
        schema=schema,
        timeline=timeline,
        excluded=_never_sent(traffic, champion, settings) | ignored,
        totals={"rows": len(transactions), "frauds": frauds, "amount": amount},
        counts={},
        assumptions=(source, *notes),
    )
    return RefitData(
        champion,
        dataset,
        outcomes and traffic.for_features,
        settings,
        Published(trained, version.written.published),
    )


def _settings(
    champion: Bundle, policy: WrittenPolicy, config: Settings, flags: dict[str, Any]
) -> Settings:
    given = config.model_dump(exclude_unset=True, exclude={"file", "labels"})
    # What was published outlives the model, so its thresholds must be learnt under that.
    given |= {
        name: policy.settings.get(name) for kind, name in policy.published if kind == "setting"
    }
    given |= {name: value for name, value in flags.items() if value is not None}
    earlier = inherited(champion)
    if given.get("model", earlier.get("model")) != earlier.get("model"):
        earlier.pop("parameters", None)
    settings = load_settings(**earlier | given)
    if settings.spark:
        raise InputError("--db can't run on Spark. Leave out --spark.")
    check_syntax(settings.rules)
    return settings


def _moment(flag: str, text: str | None, schema: Schema, *, day_end: bool = False) -> int | None:
    form, clock = schema.time_format, schema.clock
    return None if text is None else read_moment(flag, text, form, clock, day_end=day_end)


def _look_back(champion: Bundle, settings: Settings) -> int:
    features = [*champion.all_features.values(), *map(parse_feature, settings.features)]
    lengths = [feature.length for feature in features]
    graph = parse_duration(settings.graph_window) + parse_duration(settings.graph_every)
    return max(parse_duration(LOOK_BACK), graph, *lengths)


def _delay_shown(traffic: StoredTraffic) -> int | None:
    """A bundle without a model may have had no label delay. The reports since then show one."""
    curve = paid_fraud_curve(traffic.outcomes, traffic.as_of + 1)
    if curve and curve.reports >= FEWEST_REPORTS:
        return curve.label_delay()
    if traffic.outcomes.log.fraud.any():
        raise InputError(
            "Too few frauds were reported with a date to show how long reports take. Give the "
            "delay, as --label-delay 30d, or do without outcomes with --model anomaly."
        )
    return None


def _to_learn_from(traffic: StoredTraffic, champion: Bundle) -> tuple[Outcomes | None, list[str]]:
    outcomes, live = traffic.outcomes, traffic.decisions["decision"].is_not_null().to_numpy()
    if champion.reading.labelling is None and not outcomes.timed:
        return None, []
    said, notes = outcomes.log, []
    reported = np.zeros(len(live), bool)
    reported[said.position] = True
    if not outcomes.timed and 2 * reported[live].sum() < live.sum():
        # Their frauds alone would teach the model that all that is recent is fraud.
        note = (
            "Most live transactions have no outcome and there is no label delay, so none of them "
            "is learnt from. Give --label-delay."
        )
        return after_declines(outcomes, live, np.zeros(len(live)), heard=~live), [note]
    if not live.all() and _came_without_labels(outcomes, ~live):
        notes.append(
            "The loaded history seems to have come without --labels, since hardly any fraud was "
            "reported before it ended. It is not learnt from."
        )
        chance = np.zeros(len(live)) if said.weight is None else 1 / said.weight
        outcomes = after_declines(outcomes, ~live, chance, heard=live)
    challenged = traffic.challenged
    stopped = "declines and challenges not passed" if challenged.any() else "declines"
    if outcomes.timed and (hidden := int((said.unknowable & live & ~reported).sum())):
        notes.append(f"Unknown, as {stopped} have no outcome: {counted(hidden, 'transaction')}.")
    weighted = np.zeros(len(live), bool) if said.weight is None else said.weight > 1
    if drawn := int((weighted & ~challenged).sum()):
        let = counted(drawn, "transaction")
        notes.append(f"Weighted to stand for declines: {let} that the draw let through.")
    if passed := int((weighted & challenged).sum()):
        notes.append(f"Weighted to stand for those not passed: {counted(passed, 'challenge')}.")
    return outcomes, notes


def _came_without_labels(outcomes: Outcomes, loaded: Bools) -> bool:
    """Chargebacks for its last weeks reach the service all the same, and prove nothing."""
    said = outcomes.log
    dates = said.known_at[said.fraud & loaded[said.position]]
    return bool((dates < outcomes.time[loaded][-1]).sum() <= _LOADED_REPORTS * len(dates))


def _roles(
    champion: Bundle, columns: pl.DataFrame, settings: Settings
) -> tuple[Schema, dict[str, str]]:
    """The database holds typed values, so only the entities and the columns in use can change."""
    schema, table = champion.reading, Table.of(_NAME, columns)
    for role, name in {"id": schema.id, "amount": schema.amount}.items():
        if (given := getattr(settings, role)) and given.casefold() != (name or "").casefold():
            raise InputError(
                f"The database does not have {quoted(given)} as its {role}. Leave --{role} out, "
                "or train from a file."
            )
    for name in sorted(champion.policy.columns & {*schema.secrets}):
        raise InputError(
            f"A rule of the serving model reads {quoted(name)}, which holds secrets. "
            "Train from a file, without that rule."
        )
    entities = schema.entities
    if settings.entity:
        accounts = [(end,) for end in schema.transfer or ()]
        entities = tuple(
            dict.fromkeys([*accounts, *(entity_of(table, e) for e in settings.entity)])
        )
    earlier = champion.lineage.left_out if champion.lineage else settings.ignore
    gone = {name.casefold() for name in (*earlier, schema.amount or "")}
    named = [name for name in settings.ignore if table.find(name) or name.casefold() not in gone]
    ignored = {table.require(name, "for --ignore") for name in named}
    entities = tuple(one for one in entities if not key_columns((one,)) & {*schema.secrets})
    needed = key_columns(entities) | champion.policy.columns
    dropped = (ignored - needed) | {*schema.secrets}
    kept = {n: column for n, column in schema.columns.items() if n not in dropped}
    if schema.amount and schema.amount.casefold() in map(str.casefold, settings.ignore):
        ignored.add(schema.amount)
    kinds = entity_kinds(table, entities, settings, schema.entity_kinds)
    changes = {"entities": entities, "entity_kinds": kinds, "columns": kept}
    schema = schema.model_copy(update=changes)
    return schema, dict.fromkeys(sorted(ignored), "left out with --ignore")


def _never_sent(traffic: StoredTraffic, champion: Bundle, settings: Settings) -> dict[str, str]:
    """Columns that only the loaded history has. A model that leant on one would fail live."""
    live = traffic.transactions.columns.filter(traffic.decisions["decision"].is_not_null())
    spared = {name.casefold() for name in (*champion.policy.columns, *settings.keep)}
    return {
        column.name: "is empty in every live transaction"
        for column in live
        if _ENOUGH_TO_MISS <= len(live) == column.null_count()
        and column.name.casefold() not in spared
    }
