"""A desk that has only on-chain traffic. An empty bundle holds the place of its model."""

from contextlib import closing

from frauddesk.bundle.bundle import Bundle, FitRecord
from frauddesk.config import Costs
from frauddesk.config.serving import Serving
from frauddesk.data.clock import Clock
from frauddesk.data.schema import Schema
from frauddesk.errors import InputError
from frauddesk.models.scorer import Ensemble, Scorer
from frauddesk.policy.policy import Policy
from frauddesk.store import models
from frauddesk.store.database import Database
from frauddesk.store.lock import migrate_for_command
from frauddesk.store.log import Log

NO_MODEL = "This desk has no model for payments. Start it with one: frauddesk serve BUNDLE"
_NAME = "no model"


def has_model(bundle: Bundle) -> bool:
    return bundle.record.model != _NAME


def empty_bundle(settings: Serving) -> Bundle:
    """What `--chain-only` serves. It never displaces a model that the database is serving."""
    with closing(Database(settings.db)) as database, database.blamed():
        migrate_for_command(database)
        with database.reading() as connection:
            serving = models.succession(Log(connection))[-1:]
            if serving and has_model(models.read_model(connection, serving[0])):
                raise InputError(
                    f"This database serves the model {serving[0]}. Name its bundle in place of "
                    "--chain-only: a desk with a model takes on-chain transactions too."
                )
    record = FitRecord(
        regime="no labels",
        model=_NAME,
        periods=(),
        rows=0,
        frauds=None,
        calibration_fraud_rate=None,
        candidates=(),
        features=(),
        dropped_features=(),
        notes=(),
    )
    return Bundle(
        reading=Schema(clock=Clock(), id=None, amount=None, entities=(), columns={}),
        label_delay=None,
        features={},
        typical={},
        scorer=Scorer(model=Ensemble(members=()), anomalies=None),
        calibrator=None,
        policy=Policy(costs=Costs(), capacity=0),
        record=record,
    )
