"""What is shipped holds the whole package and nothing else, and starts quickly."""

import json
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

from hatchling.builders.sdist import SdistBuilder
from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[1]
KINDS = {".py", ".typed", ".html", ".css", ".js", ".svg", ".toml"}
HEAVY = {
    "alembic", "eth", "fastapi", "igraph", "jinja2", "lightgbm", "numba", "numpy", "pandas",
    "plotly", "polars", "pyspark", "scipy", "sklearn", "sqlalchemy", "sqlglot", "uvicorn",
}  # fmt: skip


def package_files():
    files = (ROOT / "src" / "frauddesk").rglob("*")
    kept = (path for path in files if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(ROOT / "src").as_posix() for path in kept}


def built(builder, folder):
    (path,) = builder(str(ROOT)).build(directory=str(folder), versions=["standard"])
    return path


def test_the_wheel_holds_the_package_and_nothing_else(tmp_path):
    with zipfile.ZipFile(built(WheelBuilder, tmp_path)) as wheel:
        names = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert names == package_files()
    assert {Path(name).suffix for name in names} == KINDS


def test_the_sdist_takes_nothing_that_was_left_in_the_clone(tmp_path):
    """Readers of the README put their payments, models and keys beside the source."""
    with tarfile.open(built(SdistBuilder, tmp_path)) as sdist:
        names = {name.partition("/")[2] for name in sdist.getnames()}
        sdist.extractall(tmp_path / "unpacked", filter="data")
    (clone,) = (tmp_path / "unpacked").iterdir()
    assert names >= {f"src/{name}" for name in package_files()}
    (clone / "payments.csv").write_text("card\n")
    again = {file.relative_path for file in SdistBuilder(str(clone)).recurse_included_files()}
    assert "src/frauddesk/__init__.py" in again
    assert "payments.csv" not in again


def test_help_imports_no_heavy_library():
    code = (
        "import atexit, json, sys; from frauddesk.cli import main; "
        "atexit.register(lambda: json.dump(list(sys.modules), sys.stderr)); main()"
    )
    done = subprocess.run([sys.executable, "-c", code, "--help"], capture_output=True, check=True)
    assert b"backtest" in done.stdout
    assert b"Commands" not in done.stdout  # the panel of those that were filed under no task
    assert HEAVY.intersection(json.loads(done.stderr)) == set()
