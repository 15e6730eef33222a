"""Finds the bundle that a caller means: an object, a folder or an MLflow URI."""

import os
import re
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType

from frauddesk.bundle.bundle import Bundle
from frauddesk.bundle.storage import MANIFEST, load_bundle
from frauddesk.errors import InputError
from frauddesk.extras import require

_MLFLOW = re.compile(r"(models|runs|mlflow-artifacts):/")


def find_bundle(bundle: Bundle | str | Path) -> Bundle:
    if isinstance(bundle, Bundle):
        return bundle
    if not isinstance(bundle, str | Path):
        kind = type(bundle).__name__
        raise InputError(f"A {kind} is not a bundle. Give its folder, or a result's .bundle.")
    return _download(str(bundle)) if _MLFLOW.match(str(bundle)) else load_bundle(bundle)


def _download(uri: str) -> Bundle:
    """Only the bundle's own files are read, so nothing in the artifact is unpickled or run."""
    mlflow = import_mlflow()
    with TemporaryDirectory() as folder:
        try:
            mlflow.artifacts.download_artifacts(artifact_uri=uri, dst_path=folder)
        except (mlflow.MlflowException, OSError) as error:
            raise InputError(
                f"Can't download {uri}: {str(error).splitlines()[0]} Check the URI and "
                "MLFLOW_TRACKING_URI."
            ) from None
        found = list(Path(folder).rglob(MANIFEST))
        if len(found) != 1:
            raise InputError(f"{uri} holds {len(found)} bundles. Name a model that holds one.")
        return load_bundle(found[0].parent)


def import_mlflow() -> ModuleType:
    """MLflow starts to report its use as soon as it is imported, unless it is told not to."""
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    # Or it copies the lock file of whichever project is in the working directory into the model.
    os.environ.setdefault("MLFLOW_UV_AUTO_DETECT", "false")
    return require("mlflow", "mlflow")
