"""Commands that work on files. Each imports the API as it runs, so that `--help` is quick."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import frauddesk
from frauddesk.cli.app import app, refusing, say, say_list, say_table, working
from frauddesk.cli.options import (
    ALL_FLAGS,
    BACKTEST_FLAGS,
    TEST_ONLY_FLAGS,
    BundlePlace,
    Config,
    Edges,
    File,
    Folder,
    History,
    Labels,
    OptionalFile,
    config_or_default,
    given,
    setting_flags,
)
from frauddesk.config import CONFIG_NAME
from frauddesk.config.runs import Spark
from frauddesk.config.section import shown

if TYPE_CHECKING:
    from frauddesk import BacktestResult


@app.command()
def demo(
    out: Folder = Path("frauddesk-demo"),
    serve: Annotated[
        bool, typer.Option("--serve", help="Then open the review desk on simulated traffic.")
    ] = False,
    port: Annotated[int, typer.Option(help="Port for --serve; 0 takes a free one.")] = 8000,
) -> None:
    """Simulate a card issuer and backtest it. Needs no file and no network."""
    with working():
        import frauddesk

        result = frauddesk.demo(out)
    _show_backtest(result, out)
    say(f"The files and the {CONFIG_NAME} beside it are an example to copy.")
    if serve:
        from frauddesk.api.demo import serve_demo

        say()
        with refusing():
            serve_demo(out, port=port, say=typer.echo)


@app.command()
@setting_flags(BACKTEST_FLAGS)
def init(
    file: File,
    out: Annotated[Path, typer.Option(help="The config to write.")] = Path(CONFIG_NAME),
    force: Annotated[bool, typer.Option("--force", help="Overwrite an existing config.")] = False,
    **flags: Any,
) -> None:
    """Find the roles of a file's columns and write a commented config."""
    with working():
        import frauddesk

        proposal = frauddesk.init(file, out=out, force=force, **given(flags)).proposal
    found = proposal.settings
    say_list(
        "Found",
        (f"{k} = {shown(found[k])}: {why}" for k, why in proposal.reasons.items() if k in found),
    )
    say_list("Settle these first", proposal.doubts)
    config = "" if out == Path(CONFIG_NAME) else f" --config {shlex.quote(str(out))}"
    say(f"\nWrote {out}.")
    if proposal.doubts:
        say("No run starts until its doubts are settled, in the config or with those flags.")
    say(f"Fill in your costs and capacity, then run: frauddesk backtest{config}")


@app.command()
@setting_flags(BACKTEST_FLAGS)
def backtest(
    file: OptionalFile = None,
    out: Folder = Path("frauddesk-out"),
    config: Config = None,
    **flags: Any,
) -> None:
    """Show what a model would have saved, with the analysts you have."""
    config = config_or_default(config)
    with working():
        import frauddesk

        result = frauddesk.backtest(file, config=config, out=out, **given(flags))
    _show_backtest(result, out)


@app.command()
@setting_flags(BACKTEST_FLAGS, unlisted=TEST_ONLY_FLAGS)
def train(
    out: Annotated[Path, typer.Option(help="Folder for the bundle.")],
    file: OptionalFile = None,
    db: Annotated[
        str | None, typer.Option(help="Refit the model that serves from this database instead.")
    ] = None,
    config: Config = None,
    **flags: Any,
) -> None:
    """Fit a bundle on everything known, for deployment."""
    # A config that happens to lie here may be older than the model that serves.
    config = config if db else config_or_default(config)
    with working():
        import frauddesk

        result = frauddesk.train(file, db=db, config=config, out=out, **given(flags))
    say(repr(result))
    say_list("Assumed", result.assumptions)
    _show_excluded(result.excluded)
    if result.tracking:
        say(f"\n{result.tracking}")
    say(f"\nWrote the bundle {out}, with the model {result.model}")


@app.command()
def score(
    bundle: BundlePlace,
    file: File,
    out: Annotated[Path, typer.Option(help="Parquet or CSV file for the decisions.")],
    history: History = None,
    labels: Labels = None,
    edges: Edges = None,
    top: Annotated[
        int | None, typer.Option(help="Keep only the N riskiest rows, ranked, with reasons.")
    ] = None,
    reasons: Annotated[bool, typer.Option("--reasons", help="Explain every alert.")] = False,
    spark: Annotated[str | None, typer.Option(help=Spark.model_fields["spark"].description)] = None,
    spark_scratch: Annotated[
        str | None, typer.Option(help=Spark.model_fields["spark_scratch"].description)
    ] = None,
    task_rows: Annotated[
        int | None, typer.Option(help="Rows in one Spark task, which set its memory.")
    ] = None,
    skip_shifted: Annotated[
        bool, typer.Option("--skip-shifted", help="Leave out rows that miss the header's columns.")
    ] = False,
) -> None:
    """Decide on a file of new transactions."""
    with working():
        import frauddesk

        result = frauddesk.score(
            bundle,
            file,
            history=history,
            labels=labels,
            edges=edges,
            top=top,
            reasons=reasons,
            out=out,
            spark=spark,
            spark_scratch=spark_scratch,
            task_rows=task_rows,
            skip_shifted=skip_shifted,
        )
    say(repr(result))
    say(f"\nWrote {out}")


@app.command()
def drill(
    bundle: BundlePlace,
    history: Annotated[Path, typer.Option(help="Your own transactions, to plant attacks in.")],
    labels: Labels = None,
    db: Annotated[
        str | None, typer.Option(help="Use the policy in force in this database, not the bundle's.")
    ] = None,
    seeds: Annotated[int, typer.Option(help="Runs of each scenario, at other moments.")] = 5,
    only: Annotated[
        list[str] | None, typer.Option(help="Run only this scenario. Repeatable.")
    ] = None,
    out: Folder = Path("frauddesk-out/drill"),
) -> None:
    """Plant attacks and innocent rushes in your traffic, and see what gets through."""
    with working():
        from frauddesk.api.drill import REPORT
        from frauddesk.report.drill import advice, table

        result = frauddesk.drill(
            bundle, history=history, labels=labels, db=db, seeds=seeds, only=only, out=out
        )
    say(f"{result!r}\n")
    say_table(table(result.summary))
    say_list("What this drill can't show", advice(result.summary))
    say(f"\nOpen {out / REPORT}", "bold")


def _show_backtest(result: "BacktestResult", out: Path) -> None:
    say(repr(result))
    if result.summary["periods"]:
        from frauddesk.report.periods import period_lines

        say("")
        say_table(period_lines(result.summary))
        say(f"\n{result.summary['release']['verdict']}")
    if result.summary["looks"]["count"] > 1:
        say(result.summary["looks"]["sentence"])
    say_list("Assumed", result.summary["assumptions"])
    findings = result.summary["audit"]["findings"]
    say_list("Check", (finding["text"] for finding in findings if finding["serious"]))
    _show_excluded(result.summary["data"]["excluded"])
    if result.tracking:
        say(f"\n{result.tracking}")
    say(f"\nEach alert and its reasons are in {out / 'alerts.csv'}")
    say(f"Open {out / 'report.html'}", "bold")


def _show_excluded(excluded: dict[str, str]) -> None:
    say_list("Left out", (f"{column}: {reason}" for column, reason in excluded.items()))


@app.command()
@setting_flags(ALL_FLAGS)
def compare(
    file: OptionalFile = None,
    out: Folder = Path("frauddesk-out/compare"),
    config: Config = None,
    **flags: Any,
) -> None:
    """Show whether a change to the model really helps."""
    config = config_or_default(config)
    with working():
        from frauddesk.api.compare import CHOSEN_NAME
        from frauddesk.report.comparison import arm_lines, as_flags

        result = frauddesk.compare(file, config=config, out=out, **given(flags))
    summary = result.summary
    say(repr(result))
    say(summary["looks"]["sentence"])
    say_list("Check this first", summary["warnings"])
    say_list("On the folds, with 95% intervals", arm_lines(summary))
    say_list("Not run", (f"{name}: {why}" for name, why in summary["skipped"].items()))
    say_list("Assumed", summary["assumptions"])
    if changes := summary["arms"][summary["deployable"]]["settings"]:
        say(f"\nThe arm {summary['deployable']} adds to your settings: {as_flags(changes)}")
    chosen = shlex.quote(str(out / CHOSEN_NAME))
    say(f"\nTrain it with: frauddesk train --config {chosen} --out BUNDLE")
    if result.tracking:
        say(result.tracking)
    say(f"\nOpen {out / 'report.html'}", "bold")
