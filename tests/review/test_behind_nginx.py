"""The desk as it is deployed: two replicas on PostgreSQL, behind nginx with TLS, on loopback."""

import itertools
import os
import re
import shutil
import socket
import subprocess
from contextlib import closing

import pytest
from desk_kit import PASSWORD, Desk
from playwright.sync_api import expect
from report.conftest import browser  # noqa: F401
from review.test_browser import go, submit, visit
from serving_kit import eventually

from frauddesk.review import people
from frauddesk.store.database import Database

# Requests go to each replica in turn.
CONFIG = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
  client_body_temp_path body; proxy_temp_path proxy;
  fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
  log_format replica '$request_method $uri $upstream_addr';
  access_log access.log replica;
  upstream desk {{ server {0}; server {1}; }}
  server {{
    listen 127.0.0.1:{port} ssl;
    ssl_certificate cert.pem; ssl_certificate_key key.pem;
    location /fraud/ {{
      proxy_pass http://desk;
      proxy_set_header Host $http_host;
      proxy_set_header X-Forwarded-Proto $scheme;
    }}
  }}
}}
"""
CERTIFY = (
    "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout key.pem -out cert.pem"
)


@pytest.fixture
def proxy_to(tmp_path):
    """Call it with two servers, for the desk's address."""
    if not (nginx := shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("nginx is not installed")
    running = []

    def start(servers):
        subprocess.run(CERTIFY.split(), cwd=tmp_path, check=True, capture_output=True)
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        addresses = [server.url.removeprefix("http://") for server in servers]
        (config := tmp_path / "nginx.conf").write_text(CONFIG.format(*addresses, port=port))
        running.append(subprocess.Popen([nginx, "-p", tmp_path, "-c", config, "-e", "stderr"]))
        eventually(lambda: running[0].poll() is not None or (tmp_path / "nginx.pid").exists())
        assert running[0].poll() is None
        return f"https://127.0.0.1:{port}/fraud/"

    yield start
    for process in running:
        process.terminate()
        process.wait()


def test_the_desk_works_behind_tls_on_two_replicas(
    proxy_to,
    browser,  # noqa: F811
    world,
    postgres,
    start_server,
    tmp_path,
):
    db = postgres.new_database()
    model = world.backtested() / "model"
    servers = [start_server(model, "--db", db, "--path-prefix", "/fraud") for _ in range(2)]
    with closing(Database(db)) as database, database.writing() as connection:
        for name in ("lead", "ana"):
            people.add(connection, name, "admin", people.hashed(PASSWORD), "tests")
    desk = Desk(world, servers[1].client)
    desk.alert("a", 901, 900_000_000), desk.alert("b", 902)
    address, asked = proxy_to(servers), []
    with browser.new_context(ignore_https_errors=True) as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("request", lambda request: asked.append(request.url))
        page.goto(address)
        page.get_by_label("Name").fill("lead"), page.get_by_label("Password").fill(PASSWORD)
        go(page, "Enter")
        assert {(one["secure"], one["path"]) for one in context.cookies()} == {(True, "/fraud")}
        go(page, "n")
        page.keyboard.type("fStolen")
        go(page, "Enter")
        assert desk.record("a")["verdict"] == "fraud"

        visit(page, "People")
        submit(page, "Reset password ana")
        password = page.inner_text("#password")

        extra = itertools.cycle([0, 1])

        def has_reached_both():
            # The replicas take turns, so a page with an even number of files would stay with one.
            for _ in range(next(extra)):
                page.request.get(address + "health")
            page.reload()
            assert page.inner_text("#password") == password
            lines = (tmp_path / "access.log").read_text()
            return len(set(re.findall(r"POST /fraud/people/change (\S+)", lines))) == 2

        eventually(has_reached_both)

        servers[0].close()
        visit(page, "Chargebacks")
        file = {"name": "may.csv", "mimeType": "text/csv", "buffer": b"transaction_id\nb\n"}
        page.locator("[type=file]").set_input_files(file)
        submit(page, "Preview"), submit(page, "Record 1 outcome")
        expect(page.get_by_role("status")).to_contain_text("1 matched")
    assert desk.record("b")["label"] == "fraud"
    assert all(url.startswith(address) for url in asked)
