"""Restores the homes that the release wrote."""

import json
import os
import shutil
import sys

from allbeads.testing import User
from tests.released.archive import Archive, load_fixture
from tests.released.redis_server import load_keys

PROGRAMS = ("git", "sh", "cat", "date", "mkdir", "sleep", "rm", "cp", "env")


def create_user(home):
    """Return a user whose PATH has only `PROGRAMS`, so that outputs do not depend on what the machine has."""
    user = User(home.resolve())
    (bin_directory := home.with_name("bin")).mkdir()
    for name in PROGRAMS:
        (bin_directory / name).symlink_to(shutil.which(name))
    user.env["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), str(bin_directory)])
    for role in ("AUTHOR", "COMMITTER"):
        user.env |= {f"GIT_{role}_NAME": "Tester", f"GIT_{role}_EMAIL": "tester@example.com"}
    return user


def restore_home(name, home, *, redis_url=None, age_seconds=300):
    """Return the `Archive` of a user whose home, and Redis server if there is one, hold the fixture `name`.

    At the default age, all short leases and presence records have expired, so results do not depend on test speed.
    """
    archive = Archive(create_user(home), redis_url=redis_url, age_seconds=age_seconds)
    fixture = load_fixture(name)
    archive.restore(fixture["files"])
    (home / ".cache").mkdir()
    archive.user.cwd = archive.user.home / "api"
    if redis_url:
        load_keys(redis_url, json.loads(archive.decode(json.dumps(fixture["redis"]))))
    return archive
