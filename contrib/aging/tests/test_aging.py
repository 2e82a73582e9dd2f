"""The Aging tab and the parchment theme."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest
from textual.widgets import Static

from allbeads.testing import bead, provided
from allbeads.testing.conformance.views import TabConformance, ThemeConformance
from allbeads_views.dashboard.app import Dashboard
from allbeads_views.dashboard.launch import Launch


def build_aged_bead(bead_id, age_days, **fields):
    return bead(bead_id, updated_at=(datetime.now(UTC) - timedelta(age_days, 60)).isoformat(), **fields)


def get_pane_text(app):
    return "".join(str(widget.content) for widget in app.pane.query(Static)) if app.pane else ""


def render_tab(user, **options):
    """Open the tab in the real dashboard, and return its lines and the background colour."""

    async def run_dashboard():
        app = Dashboard(Launch(user.host(), tab="aging", **options))
        async with app.run_test() as pilot, asyncio.timeout(60):
            while not (text := get_pane_text(app)):
                await pilot.pause(0.02)
            return [" ".join(line.split()) for line in text.splitlines()], app.current_theme.background

    return asyncio.run(run_dashboard())


def test_old_open_beads_listed_oldest_first_with_theme(user, rig):
    old_beads = [build_aged_bead("api-1", 20, title="[bold]Not markup"), build_aged_bead("api-2", 90)]
    user.write_store("api", *old_beads, build_aged_bead("api-3", 2), build_aged_bead("api-4", 300, status="closed"))
    expected_lines = ["90 days api/api-2 Title of api-2", "20 days api/api-1 [bold]Not markup"]
    assert render_tab(user, theme="parchment") == (expected_lines, "#f3ead3")


def test_filter_hides_unmatched_beads(user, rig):
    user.write_store("api", build_aged_bead("api-1", 20))
    assert render_tab(user, filter_text="zebra")[0] == ["No bead has been inactive for 14 days."]


class TestConformance(TabConformance, ThemeConformance):
    @pytest.fixture
    def tab(self, host):
        return provided(host, "ab_tabs", "Aging")

    @pytest.fixture
    def theme(self, host):
        return provided(host, "ab_themes", "parchment")
