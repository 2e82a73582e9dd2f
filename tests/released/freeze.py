"""Records the fixtures and snapshots of this directory from a release.

Install the release's checkout in editable mode with all extras, and run its interpreter from this repository's root:

    RELEASE/.venv/bin/python -m tests.released.freeze [interfaces | FIXTURE | SCENARIO.outputs]...

Never record from the working tree to make a failing test pass: the test has found a break of compatibility.
"""

import json
import sys
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.released import freeze_homes
from tests.released.archive import FIXTURE_DIRECTORY, Archive
from tests.released.freeze_interfaces import record_interfaces
from tests.released.homes import create_user
from tests.released.interfaces import SNAPSHOT_DIRECTORY
from tests.released.outputs import SCENARIOS, merge_recordings, run_scenario
from tests.released.redis_server import dump_keys, start_redis

FIXTURES = ("graph", "runs", "boss", "roles", "mirror", "shared")


def write_snapshot(name, snapshot):
    """Write one entry on each line."""
    if isinstance(snapshot, dict):
        text = "{\n" + ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in snapshot.items()) + "\n}"
    else:
        text = json.dumps(snapshot, indent=0)
    (SNAPSHOT_DIRECTORY / f"{name}.json").write_text(text + "\n")


def freeze_home(name, directory):
    user = create_user(directory / "home")
    with start_redis(directory) if name == "shared" else nullcontext() as redis_url:
        getattr(freeze_homes, f"create_{name}")(user, *([redis_url] if redis_url else []))
        archive = Archive(user, redis_url=redis_url)
        fixture = {"files": archive.save()}
        if redis_url:
            fixture["redis"] = json.loads(archive.encode(json.dumps(dump_keys(redis_url))))
    FIXTURE_DIRECTORY.mkdir(exist_ok=True)
    (FIXTURE_DIRECTORY / f"{name}.json").write_text(json.dumps(fixture, indent=1) + "\n")


def record_outputs(name, directory):
    """Run the scenario twice, in different homes and at different ages, to find the values that vary."""
    first = run_scenario(name, directory / "first")
    second = run_scenario(name, directory / "second", age_seconds=900)
    return merge_recordings(name, first, second)


def main(targets):
    for target in targets or ["interfaces", *FIXTURES, *(f"{name}.outputs" for name in SCENARIOS)]:
        with TemporaryDirectory() as directory:
            if target == "interfaces":
                for name, snapshot in record_interfaces(create_user(Path(directory, "home"))).items():
                    write_snapshot(name, snapshot)
            elif target in FIXTURES:
                freeze_home(target, Path(directory))
            else:
                write_snapshot(target, record_outputs(target.removesuffix(".outputs"), Path(directory)))


if __name__ == "__main__":
    main(sys.argv[1:])
