"""The report of `frauddesk drill`, and its lines for the terminal."""

from typing import Any

from frauddesk.config.durations import SECOND, describe_duration
from frauddesk.report.page import fill, static
from frauddesk.wording import counted, money, number, percent

Summary = dict[str, Any]

_VERDICTS = {
    "met": "On target",
    "missed": "Off target",
    "no target": "No target",
    "untried": "Not tried",
    "unseen": "Can't be seen",
}


def render_drill(summary: Summary) -> str:
    """It has no chart, and so goes without the library that draws them."""
    frame = {"page": {}, "style": static("report.css"), "scripts": []}
    words = {"headline": headline(summary), "advice": advice(summary), "verdicts": _VERDICTS}
    return fill("drill.html", **summary, **frame, **words, noticed=_noticed)


def headline(summary: Summary) -> str:
    verdicts = [one["verdict"] for one in summary["scenarios"]]
    missed, judged = verdicts.count("missed"), verdicts.count("missed") + verdicts.count("met")
    if not judged:
        return "No scenario with a target could be tried."
    count, did = (missed, "missed") if missed else (judged, "met")
    result = f"{count} of {counted(judged, 'scenario')} with a target {did} it."
    # A pass on the few that ran must not read as a pass on all.
    if untried := verdicts.count("unseen") + verdicts.count("untried"):
        return f"{untried} of the {len(verdicts)} scenarios could not be tried. {result}"
    return result


def advice(summary: Summary) -> list[str]:
    guards, said = summary["guards"], []
    if not guards["deciding"] and not guards["watching"]:
        said.append("This policy has no guards. Add them with: frauddesk policy guards add")
    elif guards["watching"]:
        said.append(
            f"{guards['watching']} of the {sum(guards.values())} guards only watch: they open "
            "incidents and decline nothing."
        )
    for one in summary["scenarios"]:
        if one["lacks"]:
            lacks = " and none for ".join(one["lacks"])
            said.append(f"{one['name'].capitalize()}: the data has no column for {lacks}.")
        elif one["verdict"] == "untried":
            said.append(
                f"{one['name'].capitalize()}: nobody could play the part. It takes returning "
                "customers and, for a retry, a model or rule that declines a thief."
            )
    return said


def table(summary: Summary) -> list[list[str]]:
    """The first row is the heading."""
    rows = [["Scenario", "Got through", "Money", "Incident", "Hurt", "Result"]]
    for one in summary["scenarios"]:
        cells = ["", "", "", ""]
        if not one["lacks"]:
            cells[2:] = _noticed(one, summary["seeds"]), number(one["hurt"])
        if one.get("attempts"):
            share = f"{percent(one['share_through']['value'])} of {number(one['attempts'])}"
            cells[:2] = share, money(one["money_through"], summary.get("currency"))
        rows.append([one["name"], *cells, _VERDICTS[one["verdict"]].lower()])
    return rows


def _noticed(scenario: Summary, seeds: int) -> str:
    if (seconds := scenario["seconds_to_incident"]) is None:
        return "none"
    runs = scenario["runs_with_incident"]
    wait = f"after {describe_duration(seconds * SECOND)}" if seconds else "at once"
    return wait if runs == seeds else f"{wait}, in {runs} of {seeds} runs"
