"""Accounts, sessions and who may open what."""

import re

from desk_kit import PASSWORD, Person, field, text_of
from serving_kit import API_KEY, AUTHORISED
from typer.testing import CliRunner

from frauddesk.cli import app
from frauddesk.review.pages import PAGES

OPEN = {"/static/{name}", "/sign-in"}
FOR_SUPPORT = {"/", "/sign-out", "/account", "/search", "/cases/{case}", "/entities/{entity}"}
FOR_SUPPORT |= {"/payments", "/payments/{payment}", "/payments/{payment}/report"}
FOR_ANALYSTS = FOR_SUPPORT | {"/filter", "/next", "/release", "/entities/{entity}/block"}
FOR_ANALYSTS |= {"/payments/export", "/payments/{payment}/withdraw", "/cases/{case}/block"}
FOR_ANALYSTS |= {"/incidents", "/incidents/{incident}"}
FOR_ANALYSTS |= {f"/cases/{{case}}/{step}" for step in ("claim", "renew", "verdict", "note")}


def stored(desk):
    ((seq, key),) = desk.sql("SELECT seq, customer FROM sightings")
    return {"payment": seq, "entity": f"{key:016x}"}


def test_every_route_enforces_its_role_and_its_token(sqlite_desk):
    desk = sqlite_desk
    desk.alert("a")
    desk.sql("INSERT INTO incidents VALUES (1, 0, 0, 0, 0, '[]', 1, 0, 0, 1)")
    stranger, ana, lead = Person(desk.client), desk.person("ana"), desk.person("lead")
    sam = desk.person("sam")
    routes = [r for r in desk.client.app.app.app.routes if hasattr(r, "methods")]
    routes = [
        r
        for r in routes
        if not r.path.startswith(("/v1/", "/health", "/metrics", "/docs", "/openapi"))
    ]
    assert len(routes) == len(PAGES)
    for route in sorted(routes, key=lambda route: route.path == "/sign-out"):
        path = route.path.format(
            name="console.css", case=1, incident=1, table="cases", **stored(desk)
        )
        method = "POST" if "POST" in route.methods else "GET"

        def send(person, csrf=None, headers=(), path=path, method=method):
            data = {"csrf": person.csrf if csrf is None else csrf} if method == "POST" else None
            return person.request(method, path, headers, data=data)

        if route.path not in OPEN:
            assert send(stranger, headers=AUTHORISED).headers["location"].startswith("/sign-in")
        if method == "POST":
            assert send(lead, "").status_code == send(lead, ana.csrf).status_code == 403, path
            assert send(lead, headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
        if route.path not in OPEN:
            assert (send(ana).status_code == 403) == (route.path not in FOR_ANALYSTS), path
            assert (send(sam).status_code == 403) == (route.path not in FOR_SUPPORT), path
            response = send(lead)
            assert response.status_code in (200, 204, 303, 409, 422), path
            assert "script-src 'self';" in response.headers["content-security-policy"]


def test_a_session_calls_no_api_and_a_key_is_no_session(sqlite_desk):
    sqlite_desk.pay("a")
    lead = sqlite_desk.person("lead")
    token = {"Authorization": f"Bearer {lead.cookies['frauddesk_session']}"}
    for path in ("/v1/decisions/a", "/metrics"):
        assert lead.get(path).status_code == lead.request("GET", path, token).status_code == 401
    assert lead.get("/nowhere").status_code == 404
    lead.cookies["frauddesk_session"] = API_KEY
    assert lead.get("/").status_code == 303


def test_signing_in_is_throttled_and_says_nothing_of_who_exists(desk):
    seen = {}
    for name in ("ana", "nobody"):
        person = Person(desk.client)
        tries = [person.sign_in(name, "wrong") for _ in range(5)] + [person.sign_in(name)]
        seen[name] = [(response.status_code, text_of(response)) for response in tries]
    assert seen["ana"] == seen["nobody"]
    assert [status for status, _ in seen["ana"]] == [422] * 5 + [429]
    assert "nobody" not in desk.person("lead").read("/record")
    desk.sql("UPDATE sign_in_attempts SET at = at - 900000000")
    desk.person("ana")


def test_sign_in_leads_only_to_our_own_pages(sqlite_desk):
    person = Person(sqlite_desk.client)
    assert field(person.get(person.get("/cases/7").headers["location"]), "next") == "/cases/7"
    wanted = {
        "/cases/7": "/cases/7",
        "//example.com": "/",
        "/\\example.com": "/",
        "https://a.b": "/",
    }
    for given, taken in wanted.items():
        assert person.sign_in("ana", next=given).headers["location"] == taken
    cookie = person.request("GET", "/sign-in", {"X-Forwarded-Proto": "https"}).headers["set-cookie"]
    assert {"HttpOnly", "SameSite=lax", "Secure"} <= set(cookie.split("; "))


def test_sessions_end(sqlite_desk):
    desk = sqlite_desk
    for column, hours in {"seen_at": 2, "started_at": 12}.items():
        ana = desk.person("ana")
        assert ana.cookies["frauddesk_session"] not in str(desk.sql("SELECT * FROM sessions"))
        desk.sql(f"UPDATE sessions SET {column} = {column} - {hours * 3_600_000_000}")
        assert ana.get("/").status_code == 303

    ana, elsewhere, new = desk.person("ana"), desk.person("ana"), "another long password"
    assert ana.post("/account", password="wrong", new=new, again=new).status_code == 422
    assert ana.post("/account", password=PASSWORD, new="short", again="short").status_code == 422
    ana.post("/account", password=PASSWORD, new=new, again=new)
    assert (ana.get("/").status_code, elsewhere.get("/").status_code) == (200, 303)
    elsewhere.sign_in("ana", new)
    kept = dict(elsewhere.cookies)
    elsewhere.post("/sign-out")
    elsewhere.cookies = kept
    assert elsewhere.get("/").status_code == 303


def test_accounts_are_managed_from_the_console_and_the_command_line(desk, db):
    def run(*words):
        return CliRunner().invoke(app, ["users", *words, "--db", db])

    lead, cara = desk.person("lead"), Person(desk.client)
    password = re.search(
        r"cara is (\S+)", text_of(lead.post("/people", name="Cara", role="analyst"))
    )[1]
    assert cara.sign_in("cara", password).status_code == 303
    assert desk.sql("SELECT password_hash FROM users")[-1][0].startswith("$argon2id$")
    assert "already" in text_of(lead.post("/people", name="cara", role="admin"))
    assert "only admin" in run("disable", "lead").output
    assert cara.get("/people").status_code == 403
    run("role", "cara", "admin")
    assert cara.get("/people").status_code == 200
    lead.post("/people/change", account="cara", change="disable")
    assert cara.get("/").status_code == 303
    assert cara.sign_in("cara", password).status_code == 422
    assert re.search("cara: admin, signed in .*, disabled", run("list").stdout)
    run("enable", "cara")
    assert cara.sign_in("cara", run("reset", "cara").stdout.strip()).status_code == 303
    assert Person(desk.client).sign_in("dev", run("add", "dev").stdout.strip()).status_code == 303
    assert run("reset", "nobody").exit_code == 2


def test_nonsense_in_any_field_is_no_failure(desk):
    desk.alert("a")
    lead = desk.person("lead")
    names = "q least key seq start saved skip show days case before actor alert revision verdict"
    names += " note upload entry entity action value reason name role account change new"
    names += " decision rule outcome from to most after why blocked"
    pages = [page for page in PAGES if page.path not in (*OPEN, "/sign-out", "/people")]
    for value in ("\0", "9" * 15, "9" * 30, "-1", "nan", "²", "x" * 1500):
        fields = dict.fromkeys(names.split(), value)
        for page in pages:
            path = page.path.format(case=1, incident=1, table="audit", **stored(desk))
            data = fields | {"csrf": lead.csrf} if page.method == "POST" else None
            assert lead.request(page.method, path, params=fields, data=data).status_code < 500, path
    assert lead.get(f"/cases/{'9' * 30}").status_code == 404
    assert lead.post("/cases/1/note", note="x" * 70_000).status_code == 413
