"""An installation of the example plugins in contrib/, shared by all test processes."""

import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

from allbeads.files import file_lock
from tests.install.wheels import wheelhouse  # noqa: F401
from tests.install.workspace import EXAMPLES


class Installation(NamedTuple):
    """A virtual environment with the example plugins, and the directory that holds their tests."""

    environment: Path
    sources: Path


@pytest.fixture(scope="session")
def installation(wheelhouse):  # noqa: F811
    """Install AllBeads from wheels, then copies of the examples, and delete their `src` directories."""
    result = Installation(wheelhouse.directory / "examples-venv", wheelhouse.directory / "examples")
    marker_file = result.sources / "installed"
    with file_lock(str(wheelhouse.directory / "examples.lock"), 900):
        if not marker_file.exists():
            copies = [shutil.copytree(path, result.sources / path.name, dirs_exist_ok=True) for path in EXAMPLES]
            wheelhouse.create_environment(result.environment, "allbeads", "allbeads-kernel[testing]", *copies)
            for copy in copies:
                shutil.rmtree(copy / "src")
            marker_file.touch()
    return result
