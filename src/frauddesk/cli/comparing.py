"""`frauddesk compare`."""

import shlex
from pathlib import Path
from typing import Any

from frauddesk.cli.app import app
from frauddesk.cli.flags import ALL_FLAGS, given, setting_flags
from frauddesk.cli.options import Config, Folder, OptionalFile, config_or_default
from frauddesk.cli.terminal import say, say_list, working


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
        from frauddesk.api import comparing
        from frauddesk.report.comparison import arm_lines, as_flags

        result = comparing.compare(file, config=config, out=out, **given(flags))
    summary = result.summary
    say(repr(result))
    say(summary["looks"]["sentence"])
    say_list("Check this first", summary["warnings"])
    say_list("On the folds, with 95% intervals", arm_lines(summary))
    say_list("Not run", (f"{name}: {why}" for name, why in summary["skipped"].items()))
    say_list("Assumed", summary["assumptions"])
    if changes := summary["arms"][summary["deployable"]]["settings"]:
        say(f"\nThe arm {summary['deployable']} adds to your settings: {as_flags(changes)}")
    chosen = shlex.quote(str(out / comparing.CHOSEN_NAME))
    say(f"\nTrain it with: frauddesk train --config {chosen} --out BUNDLE")
    if result.tracking:
        say(result.tracking)
    say(f"\nOpen {out / 'report.html'}", "bold")
