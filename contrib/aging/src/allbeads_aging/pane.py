"""The pane of the Aging tab."""

from datetime import UTC, datetime
from typing import NamedTuple, override

from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.content import Content
from textual.widgets import Static

from allbeads.host import Host
from allbeads.records import FederatedBeadRecord
from allbeads_federation.api import Filter, list_beads
from allbeads_views.api import Pane, line

_MIN_AGE_DAYS = 14
_MAX_ROWS = 200


class AgedBead(NamedTuple):
    """A bead, and the number of days since its last update."""

    age_days: int
    bead: FederatedBeadRecord


class AgingPane(Pane[list[AgedBead]]):
    """Lists the unfinished beads that have not been updated for two weeks, oldest first."""

    RELOAD_SECONDS = 3600

    @override
    def compose(self) -> ComposeResult:
        yield VerticalScroll(Static())

    @override
    def load(self, host: Host) -> list[AgedBead]:
        items = (AgedBead(_get_age_days(bead), bead) for bead in list_beads(host, Filter(limit=0)))
        matches = [item for item in items if item.age_days >= _MIN_AGE_DAYS and self.sieve.keeps_bead(item.bead)]
        return sorted(matches, key=lambda item: item.age_days, reverse=True)

    @override
    def show(self, data: list[AgedBead]) -> None:
        # `line` prevents a title from being parsed as markup.
        rows = [
            line((f"{age_days:>5} days  ", "yellow"), (f"{bead['rig']}/{bead['id']}  ", "cyan"), bead["title"])
            for age_days, bead in data[:_MAX_ROWS]
        ]
        if not data:
            rows.append(line(f"No bead has been inactive for {_MIN_AGE_DAYS} days."))
        elif len(data) > _MAX_ROWS:
            rows.append(line(f"And {len(data) - _MAX_ROWS} more. Press / to filter."))
        self.query_one(Static).update(Content("\n").join(rows))
        self.set_badge(len(data))


def _get_age_days(bead: FederatedBeadRecord) -> int:
    try:
        updated_at = datetime.fromisoformat(str(bead.get("updated_at") or bead.get("created_at")))
        return (datetime.now(UTC) - updated_at.astimezone(UTC)).days
    except ValueError:
        return 0
