"""The service behind a proxy: under a path prefix, and with no redirect to plain HTTP."""

import html
import re

import pytest
from desk_kit import PASSWORD, Person, field, open_desk

from frauddesk.config.serving import serving_settings
from frauddesk.errors import InputError
from frauddesk.review.pages import PAGES

PREFIX = "/risk/fraud"
ADDRESS = re.compile(r'\b(href|src|action|formaction|data-renew)="([^"#][^"]*)"')


@pytest.fixture
def desk(world, sqlite_db):
    with open_desk(world, sqlite_db, path_prefix=PREFIX) as opened:
        yield opened


@pytest.mark.parametrize("prefix", ["", PREFIX])
def test_a_trailing_slash_is_answered_without_a_redirect(world, sqlite_db, prefix):
    with open_desk(world, sqlite_db, path_prefix=prefix) as desk:
        client = desk.client
        client.follow_redirects = False
        assert client.post(f"{prefix}/v1/decisions/", json=world.payment("a/")).status_code == 200
        outcome = client.post(f"{prefix}/v1/outcomes/", json={"id": "a/", "fraud": True})
        assert outcome.json()["matched"]
        assert client.get(f"{prefix}/v1/decisions/a/").json()["id"] == "a/"
        assert client.get(f"{prefix}/health/").status_code == 200
        assert client.get(f"{prefix}/static-offline-docs").status_code == 404


def test_the_api_needs_its_key_whether_or_not_the_proxy_strips_the_prefix(desk):
    body, no_key = {"id": "a", "fraud": True}, {"Authorization": ""}
    for start in ("", PREFIX):
        assert desk.client.post(f"{start}/v1/outcomes", json=body).status_code == 200
        assert (
            desk.client.post(f"{start}/v1/outcomes", json=body, headers=no_key).status_code == 401
        )
        assert desk.client.get(f"{start}/metrics/", headers=no_key).status_code == 401
    for start in (PREFIX * 2, f"{PREFIX}x"):
        assert (
            desk.client.post(f"{start}/v1/outcomes", json=body, headers=no_key).status_code == 404
        )


@pytest.mark.parametrize("start", ["", PREFIX])
def test_the_openapi_page_stays_under_the_prefix(desk, start):
    page = desk.client.get(f"{start}/docs").text
    *files, description = [path for _, path in ADDRESS.findall(page)] + re.findall(
        r"\burl: '(.*)'", page
    )
    assert len(files) == 3
    for path in (*files, description):
        assert (path.startswith(f"{PREFIX}/"), desk.client.get(path).status_code) == (True, 200)
    assert desk.client.get(description).json()["servers"] == [{"url": PREFIX}]


def test_every_link_form_and_file_of_the_desk_is_under_the_prefix(desk):
    desk.alert("a"), desk.alert("b"), desk.alert("c", card=902)
    lead = desk.person("lead")
    judged = lead.judge(2, "legitimate")
    lead.upload(b"transaction_id\nc\n")
    claimed = lead.post("/cases/1/claim")
    pages = [
        lead.preview(b"transaction_id\na\n"),
        lead.get("/absent"),
        lead.get("/search"),
        Person(desk.client).get("/sign-in"),
    ]
    pages += [lead.get(one.headers["location"]) for one in (judged, claimed)]
    seen = {one.headers["location"] for one in (judged, claimed)}
    for page in pages:
        for kind, address in ADDRESS.findall(page.text):
            if (address := html.unescape(address)) not in seen and kind in ("href", "src"):
                pages.append(lead.get(address))
                assert pages[-1].status_code == 200, address
                seen.add(address)
            assert address.startswith(f"{PREFIX}/"), address
            assert address.count(PREFIX) == 1
    assert all(address.startswith(f"{PREFIX}/") for address in seen)
    reached = {address.removeprefix(PREFIX).partition("?")[0] for address in seen}
    fixed = {page.path for page in PAGES if page.method == "GET" and "{" not in page.path}
    assert fixed - reached == {"/sign-in", "/search"}  # forms and redirects lead to these


def test_signing_in_and_out_stays_under_the_prefix(desk):
    ana = Person(desk.client)
    assert ana.get(PREFIX).headers["location"] == f"{PREFIX}/sign-in"
    form = ana.get(ana.get(f"{PREFIX}/account").headers["location"])
    ana.csrf = field(form, "csrf")
    entered = ana.post(f"{PREFIX}/sign-in", name="ana", password=PASSWORD, next=field(form, "next"))
    assert entered.headers["location"] == f"{PREFIX}/account"

    both = f"frauddesk_session={ana.cookies['frauddesk_session']}; frauddesk_session=of-the-root"
    ana.csrf = field(ana.request("GET", f"{PREFIX}/account", {"Cookie": both}), "csrf")
    left = ana.post(f"{PREFIX}/sign-out")
    assert left.headers["location"] == f"{PREFIX}/sign-in"
    assert all(f"Path={PREFIX};" in one.headers["set-cookie"] for one in (form, entered, left))


@pytest.mark.parametrize(("given", "kept"), [("fraud/", "/fraud"), ("/", ""), ("/a/b", "/a/b")])
def test_a_prefix_may_be_written_with_or_without_slashes(given, kept):
    assert serving_settings(path_prefix=given).path_prefix == kept


@pytest.mark.parametrize("given", ["//host", "https://host/a", "/a/../b", "/a b", "/a;b", "/é"])
def test_a_prefix_that_is_no_plain_path_is_refused(given):
    with pytest.raises(InputError, match="such as /fraud"):
        serving_settings(path_prefix=given)


@pytest.mark.parametrize("given", ["/v1", "/cases", "/docs"])
def test_a_prefix_that_is_a_path_of_the_service_is_refused(world, sqlite_db, given):
    with (
        pytest.raises(InputError, match="own path"),
        open_desk(world, sqlite_db, path_prefix=given),
    ):
        pass
