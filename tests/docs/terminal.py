"""A reader's terminal: it runs the manual's examples one after another, in one folder."""

import os
import re
import subprocess
import sys
import tomllib
from contextlib import chdir, contextmanager
from pathlib import Path
from unittest.mock import patch

import tomli_w
from serving_kit import eventually
from typer.testing import CliRunner

from frauddesk.api import demo
from frauddesk.cli import app

# Under 30 matured frauds leave no model to select, so that default fits are quick.
_SMALL_DEMO = {"_CARDS": 48}
_SERVER = (
    "from frauddesk.api import demo; from frauddesk.cli import main; "
    f"vars(demo).update({_SMALL_DEMO}); main()"
)
_ADDRESS = re.compile(r"(?:127\.0\.0\.1|localhost):8000")
_ELSEWHERE = re.compile(r"://[^/\s`]|localhost|127\.0\.0\.1|\$NODE")
_MAY_SAY_NO = re.compile(r"frauddesk (monitor|promote .*--if-better)")  # with exit status 3


class Terminal:
    """frauddesk runs in this process, which saves importing it, and all else in bash.

    A command that serves gets a process and a free port, which then stands for port 8000.
    """

    def __init__(self, folder, **variables):
        self.folder, self.names, self.address, self._server = folder, {}, None, None
        self._home = folder.with_name(f"{folder.name}-home")
        self._home.mkdir()
        (self._home / ".curlrc").write_text("fail-with-body\n")
        foreign = re.compile(r"FRAUDDESK_|MLFLOW_|XDG_|\w+_proxy", re.IGNORECASE)
        self.variables = {k: v for k, v in os.environ.items() if not foreign.match(k)} | variables
        self.variables["XDG_CONFIG_HOME"] = self.variables["CURL_HOME"] = str(self._home)
        self.variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def run(self, command):
        """Return what the command printed."""
        assert self.address or not _ADDRESS.search(command), f"Nothing serves yet: {command}"
        _check_local(_ADDRESS.sub("", command))
        command = _ADDRESS.sub(self.address or "", command)
        if not command.startswith("frauddesk "):
            return self._bash(command)
        words = self._bash(f"printf '%s\\0' {command}").split("\0")[1:-1]
        if words[0] == "serve" or "--serve" in words:
            return self._serve(words)
        with self._inside():
            result = CliRunner().invoke(app, words, input="y\n", catch_exceptions=False)
        allowed = (0, 3) if _MAY_SAY_NO.match(command) else (0,)
        assert result.exit_code in allowed, f"{command}\n{result.output}"
        return result.output

    def run_python(self, code):
        _check_local(code)
        with self._inside():
            exec(code, self.names)

    def configure(self, **settings):
        path = self.folder / "frauddesk.toml"
        before = tomllib.loads(path.read_text()) if path.exists() else {}
        path.write_text(tomli_w.dumps(before | settings))

    def close(self):
        if self._server:
            self._server.terminate()
            self._server.wait()
            self._server = self.address = None

    @contextmanager
    def _inside(self):
        with (
            chdir(self.folder),
            patch.dict(os.environ, self.variables, clear=True),
            patch.multiple(demo, **_SMALL_DEMO),
        ):
            yield

    def _bash(self, command):
        left = self._home / "variables"
        script = f"set -eo pipefail\n{command}\nenv -0 > '{left}'"
        done = subprocess.run(
            ["bash", "-c", script],
            cwd=self.folder,
            env=self.variables,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
        self.variables = dict(pair.split("=", 1) for pair in left.read_text().split("\0")[:-1])
        return done.stdout

    def _serve(self, words):
        self.close()
        log = self._home / "server.log"
        with log.open("w") as stream:
            self._server = subprocess.Popen(
                [sys.executable, "-c", _SERVER, *words, "--port", "0"],
                cwd=self.folder,
                env=self.variables,
                stdout=stream,
                stderr=stream,
            )
        eventually(lambda: self._server.poll() is not None or "/docs" in log.read_text(), 180)
        assert self._server.poll() is None, f"{words}\n{log.read_text()}"
        self.address = re.search(r"127\.0\.0\.1:\d+", log.read_text())[0]
        return log.read_text()


def _check_local(text):
    assert not _ELSEWHERE.search(text), f"A test may reach only its own server: {text}"
