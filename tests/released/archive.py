"""Saves a user's home as portable text, and restores it in another directory at another time.

An archive maps each relative path to its lines. SQLite files are SQL dumps, and git objects are `git fast-export`
streams. Values that depend on the machine are placeholders. Timestamps are shifted so that the archive was saved at
`REFERENCE_TIME`, and restoring shifts them to the present, so no lock, lease or limit expires.
"""

import json
import os
import re
import sqlite3
import subprocess
import sys
import time
import zlib
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

FIXTURE_DIRECTORY = Path(__file__).with_name("fixtures")
REFERENCE_TIME = 1_750_000_000
TIMESTAMP_WINDOW_SECONDS = 60 * 86400
SQL_SUFFIX, GIT_SUFFIX, EXECUTABLE_SUFFIX = " (sql)", " (git)", " (executable)"
UNUSED_PID = 5_000_000  # above the largest pid_max, so that no test can signal a real process
# State files are named after digests of these paths.
HASHED_PATHS = {
    "API": "api",
    "WEB": "web",
    "BOSS": "boss",
    "API_CLONE": ".local/state/allbeads/clones/work/api",
    "WEB_CLONE": ".local/state/allbeads/clones/work/web",
    "CLAUDE_SETTINGS": "api/.claude/settings.local.json",
}
EXCLUDED_PATHS = re.compile(
    r"^\.cache/|__pycache__|-(wal|shm)$|\.lock$|\.git/(objects/|logs/|COMMIT_EDITMSG|FETCH_HEAD|ORIG_HEAD)"
    r"|\.git/(worktrees/[^/]+/)?(index|logs/.*)$"
)


def hash_path(path):
    """Return the digest by which the release names the state files of a repository."""
    data = os.fsencode(path)
    return f"{zlib.crc32(data):08x}{zlib.adler32(data):08x}"


def shift_timestamps(text, origin, seconds):
    """Add `seconds` to each Unix time and ISO 8601 time in `text` that is near `origin`."""

    def shift_unix_time(match):
        return str(int(match[0]) + seconds) if abs(int(match[0]) - origin) < TIMESTAMP_WINDOW_SECONDS else match[0]

    def shift_iso_time(match):
        moment = datetime.fromisoformat(f"{match[0]}Z")
        is_near = abs(moment.timestamp() - origin) < TIMESTAMP_WINDOW_SECONDS
        return f"{moment + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%S}" if is_near else match[0]

    text = re.sub(r'(?<![\w.])(?<!checksum\\":)\d{10}(?!\w)', shift_unix_time, text)
    return re.sub(r"20\d\d-\d\d-\d\dT\d\d:\d\d:\d\d", shift_iso_time, text)


class Archive:
    """Converts between the files in `user.home` and their portable form, as of `age_seconds` after saving."""

    def __init__(self, user, *, redis_url=None, age_seconds=0):
        self.user = user
        self.saved_at = int(time.time()) - age_seconds
        self.placeholders = {
            **{f"@HASH_{name}@": hash_path(user.home / path) for name, path in HASHED_PATHS.items()},
            "@RELAY_ACTOR@": f"relay-{hash_path(os.uname().nodename + str(user.home))[:6]}",
            "@HOME@": str(user.home),
            "@BIN@": os.path.dirname(sys.executable),
            **({"@REDIS_URL@": redis_url} if redis_url else {}),
        }

    def encode(self, text, path=""):
        for placeholder, value in self.placeholders.items():
            text = text.replace(value, placeholder)
        text = re.sub(rf"{re.escape(os.uname().nodename)}(?=-[0-9a-f]{{6}})", "@HOSTNAME@", text)
        return text if is_hashed(path) else shift_timestamps(text, self.saved_at, REFERENCE_TIME - self.saved_at)

    def decode(self, text, path=""):
        if not is_hashed(path):
            text = shift_timestamps(text, REFERENCE_TIME, self.saved_at - REFERENCE_TIME)
        for placeholder, value in self.placeholders.items():
            text = text.replace(placeholder, value)
        return text.replace("@HOSTNAME@", os.uname().nodename)

    def run_git(self, directory, *arguments, stdin=""):
        command = ["git", "-C", directory, *arguments]
        return subprocess.check_output(command, env=self.user.env, input=stdin, text=True)

    def save(self):
        files = {}
        for path in sorted(self.user.home.rglob("*")):
            name = str(path.relative_to(self.user.home))
            if name.endswith(".git") and path.is_dir():
                files[name + GIT_SUFFIX] = self.run_git(path, "fast-export", "--all")
                assert str(self.user.home) not in files[name + GIT_SUFFIX], "a placeholder would change commit ids"
            elif name.endswith(".pid"):
                files[name] = str(UNUSED_PID)
            elif path.is_file() and not EXCLUDED_PATHS.search(name):
                if path.read_bytes().startswith(b"SQLite format 3"):
                    files[name + SQL_SUFFIX] = dump_database(path)
                else:
                    files[name + (EXECUTABLE_SUFFIX if os.access(path, os.X_OK) else "")] = path.read_text()
        return {self.encode(name): self.encode(replace_pids(text), name).split("\n") for name, text in files.items()}

    def restore(self, files):
        for name, lines in files.items():
            text = self.decode("\n".join(lines), name)
            path = self.user.home / self.decode(re.sub(r" \(\w+\)$", "", name))
            path.parent.mkdir(parents=True, exist_ok=True)
            if name.endswith(GIT_SUFFIX):
                self.run_git(path.parent, "init", "--quiet", "--bare", "--template=", path.name)
                self.run_git(path, "fast-import", "--quiet", stdin=text)
            elif name.endswith(SQL_SUFFIX):
                with closing(sqlite3.connect(path)) as database:
                    database.executescript(text)
            else:
                path.write_text(text)
                path.chmod(0o700 if name.endswith(EXECUTABLE_SUFFIX) else 0o600)
                os.utime(path, (self.saved_at - 10, self.saved_at - 10))
        for git_path in self.user.home.rglob(".git"):
            self.run_git(git_path.parent, "reset", "--quiet")  # rebuilds the index


def replace_pids(text):
    return re.sub(r'("pid": ?)[1-9]\d*', rf"\g<1>{UNUSED_PID}", text)


def is_hashed(path):
    """Whether other files hold a digest of this one, so that its timestamps must not change."""
    return path.endswith((".md", GIT_SUFFIX))


def dump_database(path):
    with closing(sqlite3.connect(path)) as database:
        if path.name == "roster.sqlite":
            database.execute("UPDATE workers SET pid = ? WHERE pid", [UNUSED_PID])
        pragmas = [
            f"PRAGMA {name} = {database.execute(f'PRAGMA {name}').fetchone()[0]};"
            for name in ("journal_mode", "application_id", "user_version")
        ]
        dump = "\n".join([*pragmas, *database.iterdump()])
    # Blobs hold JSON. As text they are readable, and their paths and timestamps can be replaced.
    dump = re.sub(r"X'([0-9A-F]+)'", lambda match: format_blob(bytes.fromhex(match[1])), dump)
    return re.sub(r"\b\d\.\d+e\+09\b", lambda match: repr(float(match[0])), dump)


def format_blob(data):
    return f"CAST('{data.decode().replace("'", "''")}' AS BLOB)"


def load_fixture(name):
    return json.loads((FIXTURE_DIRECTORY / f"{name}.json").read_text())
