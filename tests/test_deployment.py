"""The Dockerfile and the Compose file use real commands, flags, variables and files."""

import json
import re
import subprocess
import sys
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import typer
import yaml

from frauddesk.cli import app
from frauddesk.config import serving
from frauddesk.config import serving as desk

ROOT = Path(__file__).parents[1]
DOCKERFILE = (ROOT / "Dockerfile").read_text(encoding="utf-8").replace("\\\n", "")
SERVICES = yaml.safe_load((ROOT / "compose.yaml").read_text(encoding="utf-8"))["services"]
REPLICAS = [service for service in SERVICES.values() if "build" in service]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def instructions(name):
    return re.findall(rf"^{name} +(.*)", DOCKERFILE, re.MULTILINE)


def parsed(arguments):
    name, *rest = arguments
    return typer.main.get_command(app).commands[name].make_context(name, rest).params


def test_the_commands_parse_and_listen_where_the_ports_lead():
    assert json.loads(*instructions("ENTRYPOINT")) == list(PROJECT["scripts"])
    default = parsed(json.loads(*instructions("CMD")))
    assert (default["host"], [str(default["port"])]) == ("0.0.0.0", instructions("EXPOSE"))
    for service in REPLICAS:
        given = parsed(service["command"])
        assert (given["host"], given["bundle"]) == ("0.0.0.0", service["volumes"][0]["target"])
        assert re.fullmatch(rf"127\.0\.0\.1:\d+:{given['port']}", *service["ports"])


def test_the_build_has_what_it_needs_and_nothing_else():
    copied = {
        name for line in instructions("COPY") if "--from" not in line for name in line.split()[:-1]
    }
    ignore = (ROOT / ".dockerignore").read_text(encoding="utf-8").splitlines()
    assert "*" in ignore
    assert {line[1:] for line in ignore if line.startswith("!")} == copied
    assert copied >= {PROJECT["readme"], *PROJECT["license-files"]}
    assert all((ROOT / name).exists() for name in copied)
    assert instructions("ARG")[0].removeprefix("EXTRAS=") in PROJECT["optional-dependencies"]
    assert int(instructions("USER")[-1].partition(":")[0]) > 0


def test_the_variables_are_real_and_no_secret_is_built_in():
    known = {v for module in (serving, desk) for n, v in vars(module).items() if "VARIABLE" in n}
    for service in SERVICES.values():
        for name, value in service["environment"].items():
            assert name in known or not name.startswith("FRAUDDESK")
            if re.search("KEY|PASSWORD|SECRET", name):
                assert re.fullmatch(r"\$\{\w+:(\?.*|-)\}", value)
    assert "ports" not in SERVICES["database"]


@pytest.mark.parametrize(("status", "exit_code"), [(200, 0), (503, 1)])
def test_the_health_check_follows_the_endpoint(status, exit_code):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status if self.path == "/health" else 404)
            self.end_headers()

    _, flag, code = json.loads(instructions("HEALTHCHECK")[0].partition(" CMD ")[2])
    (port,) = instructions("EXPOSE")
    assert port in code
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        check = [sys.executable, flag, code.replace(port, str(server.server_port))]
        assert subprocess.run(check, check=False).returncode == exit_code
