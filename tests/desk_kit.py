"""A running service as its caller and the people at the desk see it."""

import html
import re
from contextlib import closing, contextmanager
from datetime import datetime, timedelta
from functools import cache

import pytest
from serving_kit import card_number, decide, serving

from frauddesk.review import people
from frauddesk.review.people import list_users
from frauddesk.store.database import Database
from frauddesk.store.decisions import read_answers
from frauddesk.store.log import Log

PASSWORD = "a password for tests"
ACCOUNTS = {"lead": "admin", "ana": "analyst", "ben": "analyst", "sam": "support"}
_password_hash = cache(lambda: people.hashed(PASSWORD))


def add_accounts(db):
    with closing(Database(db)) as database, database.writing() as connection:
        for name, role in ACCOUNTS.items() if not list_users(connection) else ():
            people.add(connection, name, role, _password_hash(), "tests")


def field(response, name):
    return re.search(rf'name="{name}" value="([^"]*)"', response.text)[1]


def text_of(response):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", response.text)).split())


class Person:
    """A browser with its own cookies and no API key."""

    def __init__(self, client):
        self._client, self.cookies, self.csrf = client, {}, ""

    def request(self, method, path, headers=(), **options):
        cookie = "; ".join(f"{name}={value}" for name, value in self.cookies.items())
        headers = {"Cookie": cookie, "Accept": "text/html", "Authorization": ""} | dict(headers)
        response = self._client.request(
            method, path, headers=headers, follow_redirects=False, **options
        )
        self.cookies |= dict(response.cookies)
        self._client.cookies.clear()
        return response

    def get(self, path):
        return self.request("GET", path)

    def read(self, path):
        response = self.get(path)
        assert response.status_code == 200, response.text
        return text_of(response)

    def post(self, path, files=None, **fields):
        return self.request("POST", path, data={"csrf": self.csrf} | fields, files=files)

    def sign_in(self, name, password=PASSWORD, **fields):
        self.csrf = field(self.get("/sign-in"), "csrf")
        response = self.post("/sign-in", name=name, password=password, **fields)
        if response.status_code == 303:
            self.csrf = field(self.get("/account"), "csrf")
        return response

    def next_case(self, **fields):
        found = re.match(r"/cases/(\d+)", self.post("/next", **fields).headers["location"])
        return found and int(found[1])

    def form_of(self, case):
        """The verdict form as the page fills it in."""
        page = self.get(f"/cases/{case}")
        ticked = re.findall(r'name="alert" value="(\d+)"[^>]* checked', page.text)
        return {"alert": ticked, "revision": field(page, "revision")}

    def judge(self, case, verdict, **fields):
        return self.post(f"/cases/{case}/verdict", verdict=verdict, **self.form_of(case) | fields)

    def preview(self, content, name="chargebacks.csv", **options):
        return self.post("/chargebacks", files={"file": (name, content)}, **options)

    def upload(self, content):
        done = self.post("/chargebacks/record", upload=field(self.preview(content), "upload"))
        return self.read(done.headers["location"])


class Desk:
    def __init__(self, world, client, day=0):
        self.world, self.client, self.day = world, client, day

    def pay(self, id_, card=901, amount=20, **changes):
        """Each payment is half a day after the last, so the day's capacity never runs out."""
        self.day += 0.5
        time = f"{datetime(2025, 4, 20) + timedelta(days=self.day):%Y-%m-%d %H:%M:%S}"
        changes |= {"card": card_number(card) if isinstance(card, int) else card, "amount": amount}
        return decide(self.client, self.world.payment(id_, time, **changes))

    def alert(self, id_, card=901, amount=6000, **changes):
        """A payment that a rule sends to review. Returns its case."""
        assert self.pay(id_, card, amount, **changes)["decision"] == "review"
        return self.record(id_)["review"]["case"]

    def record(self, id_):
        return self.client.get(f"/v1/decisions/{id_}").json()

    def person(self, name):
        person = Person(self.client)
        assert person.sign_in(name).status_code == 303
        return person

    def features(self, id_, card=901):
        """Those of a new payment, which is too small to be reviewed."""
        self.pay(id_, card, 0.5)
        with self.client.runtime.database.reading() as connection:
            seq = Log(connection).about([id_])[id_][0].seq
            values = read_answers(connection, [seq])[seq].features.tolist()
        return dict(zip(self.client.runtime.bundle.features, values, strict=True))

    def known_frauds(self, id_, card=901):
        return self.features(id_, card)["card_known_frauds_30d"]

    def sql(self, statement):
        with self.client.runtime.database.writing() as connection:
            result = connection.exec_driver_sql(statement)
            return result.all() if result.returns_rows else None


@contextmanager
def open_desk(world, db, *past, day=0, bundle="labelled", **settings):
    with serving(world.bundle(bundle), db, *past, **settings) as client:
        add_accounts(db)
        yield Desk(world, client, day)


@pytest.fixture
def desk(world, db):
    with open_desk(world, db) as opened:
        yield opened


@pytest.fixture
def sqlite_desk(world, sqlite_db):
    with open_desk(world, sqlite_db) as opened:
        yield opened
