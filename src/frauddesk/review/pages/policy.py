"""The Policy page: write a change, preview it on stored traffic, publish it, or go back."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError
from starlette.responses import Response

from frauddesk.bundle.bundle import Bundle
from frauddesk.config.policy import RuleSetting
from frauddesk.data.masking import mask_card_numbers, quoted
from frauddesk.errors import InputError
from frauddesk.policy.compile import RuleError, compile_rules
from frauddesk.policy.vocabulary import WINDOW_FUNCTIONS
from frauddesk.policy.written import PolicyError, lists_read
from frauddesk.preview.run import DEFAULT_DAYS, cards_among
from frauddesk.preview.worker import preview_beside_service
from frauddesk.review.challenges import ChallengeResults
from frauddesk.review.pages.request import PAGE_LENGTH, PageRequest
from frauddesk.store import policies
from frauddesk.store.log import Log
from frauddesk.training.guards import with_guards

LARGEST_POLICY = 32 * 2**20
_PERIODS = (1, 7, 30, 90)  # days
_RULE_FIELDS = ("name", "when", "action", "shadow", "expires", "when_full")
_CHANGE_FIELDS = ("change", "based_on", "replaces", "version", "text", "rate", *_RULE_FIELDS)
_CONTEXT = 80  # characters on either side of a fault


@dataclass(frozen=True)
class Fault:
    """What is wrong with a draft, and the line in which it is."""

    message: str
    line: int | None = None  # in the whole policy's text
    before: str = ""
    at: str = ""
    after: str = ""

    @classmethod
    def of(cls, error: InputError, visit: PageRequest) -> "Fault":
        if isinstance(error, RuleError) and error.offset is not None:
            line, text, start = None, visit.secret("when").strip(), error.offset
        elif isinstance(error, PolicyError) and error.line and visit.secret("change") == "text":
            line, start = error.line, (error.column or 1) - 1
            text = "".join(visit.secret("text").split("\n")[line - 1 : line])
        else:
            return cls(str(error))
        end = start + (error.length or 1)
        return cls(
            str(error), line, text[:start][-_CONTEXT:], text[start:end], text[end:][:_CONTEXT]
        )


def show(visit: PageRequest) -> Response:
    """A link may fill in a rule's fields, or name the rule to `edit`."""
    return _page(visit)


def show_text(visit: PageRequest) -> Response:
    return _page(visit, "text")


def show_figures(visit: PageRequest) -> Response:
    """The rules with their hits, which the page fetches once it is open."""
    with visit.runtime.database.reading() as connection:
        bundle = policies.serving(Log(connection))
    result = preview_beside_service(visit.runtime.database, bundle, bundle, _days(visit), {})
    return _page(visit, figures=result.summary)


def show_history(visit: PageRequest) -> Response:
    with visit.runtime.database.reading() as connection:
        versions = policies.history(Log(connection), visit.start + PAGE_LENGTH)
    return visit.page("policy/history.html", latest=versions[0], versions=versions[visit.start :])


def check(visit: PageRequest) -> Response:
    """What is wrong with a condition or a text, while it is being typed."""
    fault = None
    try:
        with visit.runtime.database.reading() as connection:
            log = Log(connection)
            if visit.secret("change") == "text":
                policies.draft(log, visit.secret("text"), author=visit.name)
            else:
                name = visit.text("name") or "unnamed"
                rule = _valid(
                    {"name": name, "when": visit.secret("when").strip(), "action": "review"}
                )
                _compile(rule, log)
    except InputError as error:
        fault = Fault.of(error, visit)
    return visit.page("policy/fault.html", fault=fault)


def preview(visit: PageRequest) -> Response:
    try:
        draft = _draft(visit)
        cards = cards_among(visit.secret("text"), lambda: visit.runtime.cards)
        result = preview_beside_service(
            visit.runtime.database, draft.current, draft.proposed, _days(visit), cards
        )
    except InputError as error:
        return _refused(visit, error)
    previewed = {name: visit.secret(name) for name in _CHANGE_FIELDS if visit.secret(name)}
    return _page(visit, draft=draft, result=result, previewed=previewed)


def publish(visit: PageRequest) -> Response:
    if not visit.secret("accepted"):
        return _page(visit, problem="Nothing was published. Preview it, and confirm any warning.")
    if not visit.text("note"):
        return _page(visit, problem="Nothing was published. Preview it, and give it a note.")
    return _publish(visit, visit.note("note"))


def pause(visit: PageRequest) -> Response:
    """Put a rule in shadow at once. It goes on counting its hits."""
    return _publish(visit, f"Paused {quoted(visit.text('replaces'))}", "pause")


def _publish(visit: PageRequest, note: str, change: str | None = None) -> Response:
    try:
        draft = _draft(visit, change)
        version = visit.write(lambda write: policies.publish(write.log, draft, visit.name, note))
    except InputError as error:
        return _refused(visit, error)
    return visit.go_to("/policy", published=version.number)


def _refused(visit: PageRequest, error: InputError) -> Response:
    if visit.secret("change") in ("rule", "text") and not isinstance(error, policies.StaleError):
        return _page(visit, status=422, fault=Fault.of(error, visit))
    return _page(visit, problem=str(error))


def _draft(visit: PageRequest, change: str | None = None) -> policies.Draft:
    change = change or visit.secret("change")
    with visit.runtime.database.reading() as connection:
        log = Log(connection)
        if change == "text":
            return policies.draft(log, visit.secret("text"), author=visit.name)
        latest = policies.latest(log)
        # Pausing touches one switch, and can't wait.
        if change != "pause" and visit.number("based_on") != latest.number:
            raise policies.StaleError(
                f"{latest.author} published version {latest.number} meanwhile, so nothing was "
                "changed. Look at the rules as they are now, and preview again."
            )
        if change == "revert":
            return policies.draft_of_version(log, visit.number("version"))
        if change == "abandonment":
            settings = latest.written.settings | {"challenge_abandon_rate": visit.secret("rate")}
            written = latest.written.model_copy(update={"settings": settings})
            return policies.draft(log, written.text(latest.number), author=visit.name)
        rules = _changed_rules(visit, change, log, latest.written.rules)
        used = {name for rule in rules for name in lists_read(rule)}
        lists = {name: values for name, values in latest.written.lists.items() if name in used}
        written = latest.written.model_copy(update={"rules": rules, "lists": lists})
        text = written.text(latest.number)
        return policies.draft(log, text, author=visit.name, adds_guards=change == "guards")


def _changed_rules(
    visit: PageRequest, change: str, log: Log, in_force: tuple[RuleSetting, ...]
) -> tuple[RuleSetting, ...]:
    if change == "guards":
        return with_guards(log, in_force)
    rules = {rule.name: rule for rule in in_force}
    old = visit.secret("replaces")
    if old not in rules and (old or change != "rule"):
        raise InputError(f"There is no rule {quoted(mask_card_numbers(old))} any more.")
    if change == "remove":
        del rules[old]
    elif change in ("pause", "resume"):
        rules[old] = rules[old].model_copy(update={"shadow": change == "pause"})
    else:
        given = {name: value for name in _RULE_FIELDS if (value := visit.secret(name).strip())}
        if given.get("action") not in ("review", "challenge"):
            given.pop("when_full", None)
        rule = _valid(given)
        if rule.name != old and rule.name in rules:
            raise InputError(f"There is a rule {quoted(rule.name)} already. Choose another name.")
        _compile(rule, log)
        rules[old or rule.name] = rule
    return tuple(rules.values())


def _valid(given: dict[str, str]) -> RuleSetting:
    try:
        return RuleSetting.model_validate(given)
    except ValidationError as error:
        problem = error.errors()[0]
        field = str(next(iter(problem["loc"]), "rule")).replace("when", "condition")
        raise InputError(
            f"Check the {field}. {problem['msg'].removeprefix('Value error, ')}."
        ) from None


def _compile(rule: RuleSetting, log: Log) -> None:
    """On its own, so that a fault is placed in the condition as it was typed."""
    lists = dict.fromkeys(policies.latest(log).written.lists, ())
    compile_rules([rule], lists, policies.serving(log).vocabulary())


def _page(
    visit: PageRequest, change: str | None = None, status: int = 200, **shown: Any
) -> Response:
    with visit.runtime.database.reading() as connection:
        log = Log(connection)
        version, bundle = policies.latest(log), policies.serving(log)
    challenges = None
    if bundle.policy.challenging:
        visit.follow_log()
        with visit.runtime.database.reading() as connection:
            challenges = ChallengeResults.recent(connection, visit.runtime.now or 0)
    rules, change = bundle.policy.rules.rules, change or visit.secret("change")
    form = {
        name: visit.secret(name) * (change in ("", "rule")) for name in ("replaces", *_RULE_FIELDS)
    }
    for rule in rules:
        if rule.name == visit.secret("edit"):
            form = {name: getattr(rule, name) or "" for name in _RULE_FIELDS} | {
                "replaces": rule.name
            }
    published = visit.number("published")
    context = {
        "latest": version,
        "policy": bundle.policy,
        "challenges": challenges,
        "now": visit.runtime.now,
        "change": change,
        "form": form,
        "text": visit.secret("text") or version.text,
        "suggestions": _suggestions(bundle, version.written.lists),
        "days": _days(visit),
        "periods": _PERIODS,
        "done": f"Version {published} is in force." if published == version.number else None,
    } | dict.fromkeys(("fault", "figures", "draft", "result", "previewed"))
    return visit.page("policy/editor.html", status, **context | shown)


def _suggestions(bundle: Bundle, lists: Iterable[str]) -> list[tuple[str, str]]:
    """What may be typed in a condition, and what each is."""
    names = [
        (name if name.isidentifier() else '"' + name.replace('"', '""') + '"', what)
        for name, what in bundle.vocabulary().names().items()
    ]
    key = " + ".join(next(iter(bundle.reading.entities), ("card",)))
    windows = [(one.replace("card", key), "over a window") for one in WINDOW_FUNCTIONS.values()]
    return [*names, *windows, *((name, "list") for name in lists)]


def _days(visit: PageRequest) -> int:
    return days if (days := visit.number("days")) in _PERIODS else DEFAULT_DAYS
