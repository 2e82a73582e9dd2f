"""Stores that need bd: real ones on a database server, and embedded ones behind a scripted fake."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import pymysql
import pytest

SERVER_VARIABLES = ("BEADS_DOLT_SERVER_HOST", "BEADS_DOLT_SERVER_PORT")
_FAKE_PROGRAM = Path(__file__).parent / "storage" / "fake_bd_program.py"


def install_bd_script(user, directory, shell_script):
    """Make a shell script the user's `bd`."""
    directory.mkdir(parents=True, exist_ok=True)
    program = directory / "bd"
    program.write_text(f"#!/bin/sh\n{shell_script}\n")
    program.chmod(0o755)
    user.env["PATH"] = f"{directory}{os.pathsep}{user.env['PATH']}"
    return program


def hide_bd(user):
    """Remove bd from the user's PATH."""
    directories = user.env["PATH"].split(os.pathsep)
    user.env["PATH"] = os.pathsep.join(item for item in directories if not os.path.exists(os.path.join(item, "bd")))


class RealBd:
    """The real bd for one user. Skips the test where bd or its server is missing."""

    def __init__(self, user):
        self.user = user
        self.program = shutil.which("bd")
        if not self.program:
            pytest.skip("bd is not installed")
        if missing := [name for name in SERVER_VARIABLES if name not in os.environ]:
            pytest.skip(f"bd has no database server: {missing[0]} is not set")
        user.env |= {name: os.environ[name] for name in SERVER_VARIABLES}
        user.env |= {"BEADS_DOLT_AUTO_START": "0", "BD_DISABLE_METRICS": "1"}
        self._log = user.home / "real-bd" / "calls"
        log, program = shlex.quote(str(self._log)), shlex.quote(self.program)
        install_bd_script(user, self._log.parent, f'echo "$*" >> {log}\nexec {program} "$@"')
        self._log.touch()

    def read_calls(self):
        """Return the arguments of each call that `ab` made, excluding those of `RealStore.run`."""
        return [line.split() for line in self._log.read_text().splitlines()]

    def create_store(self, name, *beads, prefix=None, context="work"):
        """Make the repository `~/NAME` with a database of its own, and register it unless `context` is None."""
        store = RealStore(self, self.user.home / name, prefix or name)
        if beads:
            store.load(beads)
        if context:
            self.user.json("rig", "add", store.path, "--context", context)
        return store


class RealStore:
    def __init__(self, bd, path, prefix):
        self._bd = bd
        self.path = path
        self.database = f"test_{uuid.uuid4().hex}"
        subprocess.run(["git", "init", "-q", path], env=bd.user.env, check=True)
        self.run("init", "-q", "--prefix", prefix, "--database", self.database, "--skip-hooks", "--skip-agents")

    def run(self, *args):
        """Run a bd command that must succeed, and return its stdout."""
        argv = [self._bd.program, *map(str, args)]
        process = subprocess.run(
            argv, cwd=self.path, env=self._bd.user.env, capture_output=True, text=True, check=False
        )
        assert process.returncode == 0, f"bd {args} failed: {process.stdout}{process.stderr}"
        return process.stdout

    def json(self, *args):
        return json.loads(self.run("--json", *args))

    def load(self, beads):
        file = self.path / "to-import.jsonl"
        file.write_text("".join(json.dumps(item) + "\n" for item in beads))
        self.run("import", file)
        file.unlink()

    def sql(self, statement, *values):
        host, port = (self._bd.user.env[name] for name in SERVER_VARIABLES)
        server = {"host": host, "port": int(port), "user": "root", "ssl_disabled": True}
        with (
            pymysql.connect(**server, database=self.database, autocommit=True) as connection,
            connection.cursor() as cursor,
        ):
            cursor.execute(statement, values or None)
            return cursor.fetchall()


class FakeBd:
    """A scripted bd for one user, which opens no connection. It identifies a store by its repository's directory."""

    def __init__(self, user):
        self.user = user
        self._directory = user.home / "fake-bd"
        command = shlex.join([sys.executable, "-IS", str(_FAKE_PROGRAM), str(self._directory)])
        self.program = install_bd_script(user, self._directory, f'exec {command} "$@"')
        (self._directory / "calls").touch()

    def read_calls(self):
        """Each call's `store`, `words`, `env` and `pid`, and whether it `overlapped` another on its store."""
        return [json.loads(line) for line in (self._directory / "calls").read_text().split("\n")[:-1]]

    def set_behavior(self, name, *rows, **behavior):
        """Set bd's behavior in `~/NAME`. It exports `rows`, unless told otherwise:

        fails: a message to fail with. unknown_flags: flags to refuse. comments: the answer to `bd comments`.
        barrier_size: first wait until that many stores have called. waits_for: first wait until that file exists.
        """
        (self._directory / f"{name}.json").write_text(json.dumps({"rows": rows, **behavior}, default=str))

    def write_embedded_store(self, name, *rows, **behavior):
        """Make `~/NAME` an embedded Dolt store, or write to the one that is there. Returns Dolt's manifest."""
        beads = self.user.home / name / ".beads"
        manifest = beads / "embeddeddolt" / name / ".dolt" / "noms" / "manifest"
        manifest.parent.mkdir(parents=True, exist_ok=True)
        metadata = {"database": "dolt", "backend": "dolt", "dolt_mode": "embedded", "dolt_database": name}
        (beads / "metadata.json").write_text(json.dumps(metadata))
        self.set_behavior(name, *rows, **behavior)
        manifest.write_text(f"5:__DOLT__:{'0' * 32}:{uuid.uuid4().hex}:{'0' * 32}")
        return manifest
