"""`python -m scripts.pictures OUTPUT_DIRECTORY` renders the README's images from the demo."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from allbeads.testing import User
from allbeads_setup.demo.tour import build_xdg_environment
from tests.views.dashboard_driver import run_dashboard_scenario


def render_pictures(output_directory: Path, home: Path) -> None:
    """Create the demo in `home`, and write its graph and two dashboard screenshots to `output_directory`."""
    user = User(home)
    user.json("demo", "--dir", home / "demo")
    user.env |= build_xdg_environment(str(home / "demo"))
    user.json("graph", "--context", "work", "--out", output_directory / "graph.svg")
    for tab in ("kanban", "brief"):
        run_dashboard_scenario(
            user,
            lambda driver, tab=tab: driver.save_screenshot(output_directory / f"{tab}.png"),
            size=(120, 28),
            tab=tab,
        )


if __name__ == "__main__":
    with TemporaryDirectory() as temporary_directory:
        render_pictures(Path(sys.argv[1]).resolve(), Path(temporary_directory))
