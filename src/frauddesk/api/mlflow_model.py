"""Writes a bundle as an MLflow model that has a signature and carries frauddesk's own code."""

import warnings
from contextlib import suppress
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

from frauddesk.api.bundles import import_mlflow
from frauddesk.bundle.bundle import Bundle
from frauddesk.bundle.storage import save_bundle
from frauddesk.data.events import EventReader
from frauddesk.models.scorer import Shifted

_PACKAGE = Path(__file__).parents[1]


def save_model(bundle: Bundle, scratch: Path, loader: str) -> Path:
    """Returns the model's folder, which is within `scratch`."""
    data, model = scratch / "bundle", scratch / "model"
    save_bundle(bundle, data)
    with warnings.catch_warnings():
        # MLflow asks for an example of the input, which would put real payments in the store.
        warnings.filterwarnings("ignore", ".*input example")
        import_mlflow().pyfunc.save_model(
            str(model),
            loader_module=loader,
            data_path=str(data),
            # A requirement on frauddesk would install whatever an index offers under that name.
            code_paths=[str(_PACKAGE)],
            pip_requirements=requirements(bundle),
            signature=signature(bundle),
        )
    return model


def requirements(bundle: Bundle) -> list[str]:
    """The libraries that frauddesk and this bundle's learners need, at their present versions."""
    parse = import_module("packaging.requirements").Requirement  # it comes with MLflow
    ensemble = bundle.scorer.model
    members = [one for _, one in ensemble.members] if ensemble else []
    # A learner that needs a library has the name of that library's extra.
    extras = {"mlflow", *((m.model if isinstance(m, Shifted) else m).kind for m in members)}
    pinned = set()
    for need in map(parse, metadata.requires("frauddesk") or ()):
        if not need.marker or any(need.marker.evaluate({"extra": extra}) for extra in extras):
            line = f"{need.name}{need.specifier}"  # for one that is here under another name
            with suppress(metadata.PackageNotFoundError):
                line = f"{need.name}=={metadata.version(need.name).partition('+')[0]}"
            pinned.add(line)
    return sorted(pinned)


def signature(bundle: Bundle) -> Any:
    """The file's columns in, and those of `score` out.

    An input may have any type, since the bundle reads text, numbers and dates alike. Given one
    type, MLflow would refuse whole amounts for a double, and numeric ids for a string.
    """
    mlflow, schema = import_mlflow(), bundle.reading
    types = import_module("mlflow.types.schema")
    amounts = schema.money.signs if schema.money else ()
    needed = {schema.id, *schema.time, *amounts, *bundle.columns}
    names = [*EventReader(schema, (), ()).fields]
    if (labelling := schema.labelling) and labelling.label:
        dates = (labelling.time or "").replace("|", "+").split("+")
        names += filter(None, [labelling.label, *dates, *labelling.reasons])
    # MLflow drops the columns that are not named, and `a.b` may come within a column `a`.
    names += [name.partition(".")[0] for name in names]
    inputs = [
        types.ColSpec(types.AnyType(), name, required=name in needed and "." not in name)
        for name in dict.fromkeys(filter(None, names))
    ]
    outputs = [
        types.ColSpec("long", "row"),
        types.ColSpec("string", "id", required=False),
        types.ColSpec("double" if schema.clock.counts else "datetime", "time"),
        types.ColSpec("double", "amount", required=False),
        types.ColSpec("double", "label", required=False),
        types.ColSpec("double", "score"),
        types.ColSpec("double", "probability", required=False),
        types.ColSpec("string", "decision"),
    ]
    if bundle.policy.let_through:
        outputs.append(types.ColSpec("double", "let_through_chance", required=False))
    return mlflow.models.ModelSignature(types.Schema(inputs), types.Schema(outputs))
