"""What a bundle keeps out of the database: secrets, free text and protected traits.

The reader drops secrets, so only a bundle of version 0.2 or before has any. It still scores with
those that a transaction brings, and shows or writes none of them.
"""

import re
from collections.abc import Callable, Collection

import polars as pl

from frauddesk.audit import identity
from frauddesk.audit.evidence import gather_evidence
from frauddesk.bundle.bundle import Bundle
from frauddesk.bundle.reference import Reference
from frauddesk.config import Settings
from frauddesk.data.dataset import Dataset
from frauddesk.data.files.secrets import secret_in
from frauddesk.data.masking import HIDDEN, mask_card_numbers, quoted
from frauddesk.data.names import folded
from frauddesk.data.rows.roles import key_columns
from frauddesk.data.schema import Schema
from frauddesk.errors import InputError
from frauddesk.features import Category, Feature, Number
from frauddesk.policy.rules import RuleSet

_VALUE = r"(?:'(?:[^']|'')*'|\(-?[0-9][^()]*\))"


def schema_to_save(
    dataset: Dataset, excluded: Collection[str], read: Collection[str], settings: Settings
) -> Schema:
    """With the columns that the service is not to store. The model and the rules `read` some."""
    schema = dataset.schema
    known = set(map(folded, (*schema.columns, *excluded)))
    for name in (name for name in settings.store if folded(name) not in known):
        raise InputError(f"{dataset.name} has no column {quoted(name)} for --store. Remove it.")
    asked = set(map(folded, (*settings.store, *settings.keep)))
    wanted = {*read, *key_columns(schema.entities)}
    wanted |= {name for name in schema.columns if folded(name) in asked}
    private = {*schema.unstored} | {
        column.name
        for column in gather_evidence(dataset)
        if (column.name in excluded or column.filled.is_empty()) and identity.is_private(column)
    }
    # A spelling lists common values, which may be names or notes.
    columns = {
        name: column.model_copy(update={"spelling": None})
        if name in excluded and name not in wanted
        else column
        for name, column in schema.columns.items()
    }
    unstored = tuple(name for name in schema.columns if name in private - wanted)
    return schema.model_copy(update={"columns": columns, "unstored": unstored, "secrets": ()})


def with_secrets_marked(bundle: Bundle) -> Bundle:
    """A bundle as it is opened. An older one does not say what to keep out of the database."""
    if bundle.reading.screened:
        return bundle
    schema, keys = bundle.reading, key_columns(bundle.reading.entities)
    kept = bundle.lineage.settings.get("keep", ()) if bundle.lineage else ()
    asked = bundle.lineage.settings.get("store", ()) if bundle.lineage else ()
    wanted = {*bundle.columns, *keys, *kept, *asked}
    left_out = bundle.lineage.left_out if bundle.lineage else schema.columns
    private = tuple(
        name
        for name, column in schema.columns.items()
        if name in schema.unstored
        or (name in left_out and name not in wanted and identity.named_private(name, column.kind))
    )
    # The reader masks more ways of writing a card number than it did.
    features = {
        name: _with_known(feature, mask_card_numbers)
        if isinstance(feature, Category) and feature.column not in keys
        else feature
        for name, feature in bundle.features.items()
    }
    reading = schema.model_copy(update={"unstored": private})
    secrets = [name for name in schema.columns if _holds_secrets(bundle, name)]
    return marking(bundle.revised(reading=reading, features=features), secrets)


def marking(bundle: Bundle, secrets: Collection[str]) -> Bundle:
    """The bundle, knowing that these columns hold secrets. It scores as it did."""
    schema = bundle.reading
    if not (found := tuple(n for n in schema.columns if n in {*secrets, *schema.secrets})):
        return bundle
    unstored = tuple(dict.fromkeys([*schema.unstored, *found]))
    inputs = {name for name, feature in bundle.features.items() if feature.shows(found)}
    blanked = _blanked(bundle.policy.rules, found)
    rules = tuple(
        rule.model_copy(update={"when": blank.when})
        for rule, blank in zip(bundle.policy.rules.rules, blanked.rules, strict=True)
    )
    return bundle.revised(
        reading=schema.model_copy(update={"secrets": found, "unstored": unstored}),
        typical={name: value for name, value in bundle.typical.items() if name not in inputs},
        policy=bundle.policy.changed(rules=bundle.policy.rules.model_copy(update={"rules": rules})),
        reference=bundle.reference and _unwatched(bundle.reference, found, inputs),
    )


def without_secrets(bundle: Bundle) -> Bundle:
    """The copy that may be written. To it, every secret is a value that it has never seen."""
    secrets = bundle.reading.secrets
    if bundle.reading.screened:
        return bundle
    features = {
        name: _with_known(feature, (lambda _: HIDDEN) if hidden else mask_card_numbers)
        for name, feature in bundle.features.items()
        for hidden in [feature.shows(secrets)]
    }
    reference = bundle.reference
    if reference:
        symptoms = tuple(
            (one.model_copy(update={"known": tuple(map(mask_card_numbers, one.known))}), usual)
            for one, usual in reference.symptoms
        )
        reference = reference.model_copy(update={"symptoms": symptoms})
    policy = bundle.policy.changed(rules=_blanked(bundle.policy.rules, secrets))
    return bundle.revised(features=features, policy=policy, reference=reference)


def _holds_secrets(bundle: Bundle, name: str) -> bool:
    """Going by the column's name, and the values that the bundle remembers."""
    if bundle.reading.columns[name].kind not in ("number", "category"):
        return False
    seen: list[str] = []
    for title, feature in bundle.features.items():
        if isinstance(feature, Category) and feature.column == name:
            seen += feature.known
        elif isinstance(feature, Number) and feature.column == name and title in bundle.typical:
            seen.append(f"{bundle.typical[title]:.12g}")
    for symptom, _ in bundle.reference.symptoms if bundle.reference else ():
        if symptom.column == name and symptom.fault != "renamed":
            seen += [*symptom.known, *[f"{symptom.median or 0:.12g}"] * bool(symptom.median)]
    return secret_in(name, pl.Series(seen, dtype=pl.String)) is not None


def _with_known(feature: Feature, hide: Callable[[str], str]) -> Feature:
    """Each value keeps its place, so two that are hidden alike are numbered."""
    if not isinstance(feature, Category):
        return feature
    known: dict[str, None] = {}
    for place, value in enumerate(map(hide, feature.known)):
        known[f"{value} ({place})" if value in known else value] = None
    return feature.model_copy(update={"known": tuple(known)})


def _blanked(rules: RuleSet, secrets: Collection[str]) -> RuleSet:
    """The rules without the values that they compare secrets with."""
    slots = [
        f"v{place}"
        for place, operand in enumerate(rules.operands)
        if operand.source == "column" and operand.name in secrets
    ]
    if not slots:
        return rules
    secret = rf"(?:lower\()*\b(?:{'|'.join(slots)})\b\)*"
    after = rf"({secret} (?:= |<> |IN \(|LIKE lower\()){_VALUE}(?:, {_VALUE})*"
    lists, blanked = list(rules.lists), []
    for rule in rules.rules:
        sql = re.sub(rf"{_VALUE}( (?:=|<>) {secret})", r"''\1", re.sub(after, r"\1''", rule.sql))
        for place in map(int, re.findall(rf"listed\((\d+), {secret}", sql)):
            lists[place] = lists[place].model_copy(update={"values": ()})
        blanked.append(
            rule if sql == rule.sql else rule.model_copy(update={"sql": sql, "when": HIDDEN})
        )
    return rules.model_copy(update={"rules": tuple(blanked), "lists": tuple(lists)})


def _unwatched(
    reference: Reference, secrets: Collection[str], inputs: Collection[str]
) -> Reference:
    """Monitoring would quote their values."""
    fraud_segments = reference.fraud_segments
    if fraud_segments:
        segments = {
            name: own for name, own in fraud_segments.segments.items() if name not in inputs
        }
        fraud_segments = fraud_segments.model_copy(update={"segments": segments})
    changes = {
        "symptoms": tuple(pair for pair in reference.symptoms if pair[0].column not in secrets),
        "features": {name: own for name, own in reference.features.items() if name not in inputs},
        "fraud_segments": fraud_segments,
    }
    return reference.model_copy(update=changes)
