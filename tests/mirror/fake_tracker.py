"""An in-memory tracker with lossy fields, search lag and injectable faults."""

import copy
import hmac
import itertools
from contextlib import asynccontextmanager
from pathlib import Path

import trio

from allbeads.errors import AbError
from allbeads.protocols.sources import Item, Page, RefusedError, Remark

WRITE_CALLS = ("create", "update", "comment", "link")


class SimulatedKill(BaseException):
    """Simulates SIGKILL: no handler in the mirror catches it."""


def apply_lossy_conversion(fields):
    """Strip emphasis, replace spaces in labels, and map in_progress to open, as a real tracker might."""
    converted = {name: value for name, value in fields.items() if name not in ("id", "close_reason")}
    if "description" in converted:
        converted["description"] = converted["description"].replace("*", "")
    if "labels" in converted:
        converted["labels"] = sorted(label.replace(" ", "-") for label in converted["labels"])
    if converted.get("status") == "in_progress":
        converted["status"] = "open"
    return converted


class FakeSite:
    def __init__(self):
        self.items = {}
        self.changed_at = {}
        self.moved = {}
        """The new id of each transferred item."""
        self.calls = []
        self.hidden = set()
        """Ids that lists and searches do not show yet."""
        self.stale = {}
        """Outdated copies that listings return instead of the current items."""
        self.titles = set()
        """Every title that any item has had."""
        self.fault = lambda call, stage: None
        self._clock = itertools.count(1)

    @property
    def writes(self):
        return [call for call in self.calls if call in WRITE_CALLS]

    def add_item(self, title, project="one", *, trusted=True, marker=None, **fields):
        number = next(self._clock)
        fields = {"title": title, "description": "", "status": "open", "priority": 2, "labels": [], **fields}
        item = Item(str(number), f"mem:{project}-{number}", f"https://example.com/{number}", fields, trusted)
        return self.store_item(item._replace(marker=marker, created_at="2026-01-01T00:00:00Z"))

    def store_item(self, item, *, keep_timestamp=False):
        self.items[item.id] = item
        self.titles.add(item.fields["title"])
        if not keep_timestamp:
            self.changed_at[item.id] = next(self._clock)
        return item.id

    def edit_fields(self, item_id, **fields):
        self.store_item(self.items[item_id]._replace(fields=self.items[item_id].fields | fields))

    def replace_attributes(self, item_id, *, keep_timestamp=False, **attributes):
        self.store_item(self.items[item_id]._replace(**attributes), keep_timestamp=keep_timestamp)

    def add_comment(self, item_id, text, *, trusted=True, marker=None):
        number = str(next(self._clock))
        self.replace_attributes(
            item_id, remarks=[*self.items[item_id].remarks, Remark(number, "ann", text, number, trusted, marker)]
        )

    def transfer_item(self, item_id, project):
        item, number = self.items.pop(item_id), str(next(self._clock))
        self.moved[item_id] = number
        return self.store_item(item._replace(id=number, ref=f"mem:{project}-{number}"))


def get_project_name(item):
    return item.ref.removeprefix("mem:").partition("-")[0]


class InMemorySource:
    """Implements both `Source` and `Tracker`."""

    has_workflow = True
    kind = "mem"
    site = "memory"
    fields = ("title", "description", "status", "priority", "labels")

    def __init__(self, fake_site, name="one", rig="app", **settings):
        self.fake_site, self.name, self.rig, self.settings = fake_site, name, rig, settings

    def owns(self, ref):
        return ref.startswith(f"mem:{self.name}-")

    def delivery_id(self, headers, body):
        is_signed = headers.get("signature") == hmac.digest(b"secret", body, "sha256").hex()
        return headers["delivery"] if is_signed else None

    @asynccontextmanager
    async def connect(self):
        yield self

    @asynccontextmanager
    async def _record_call(self, name):
        await trio.lowlevel.checkpoint()
        self.fake_site.fault(name, "before")
        self.fake_site.calls.append(name)
        yield self.fake_site
        self.fake_site.fault(name, "after")

    def _list_visible_items(self):
        fake_site = self.fake_site
        return [
            item
            for item in fake_site.items.values()
            if get_project_name(item) == self.name and item.id not in fake_site.hidden
        ]

    async def pages(self, cursor):
        now = str(max(self.fake_site.changed_at.values(), default=0))
        items = [item for item in self._list_visible_items() if self.fake_site.changed_at[item.id] > int(cursor or 0)]
        for start in range(0, len(items) or 1, 100):
            async with self._record_call("page") as fake_site:
                page = Page(
                    copy.deepcopy([fake_site.stale.get(item.id, item) for item in items[start : start + 100]]), now
                )
            yield page

    async def fetch(self, item_id, ref):
        async with self._record_call("fetch") as fake_site:
            item_id = item_id or ref.rpartition("-")[2]
            while item_id in fake_site.moved:
                item_id = fake_site.moved[item_id]
            item = copy.deepcopy(fake_site.items.get(item_id))
            return item and item._replace(home=None if get_project_name(item) == self.name else get_project_name(item))

    async def find(self, marker, since):
        async with self._record_call("find"):
            return next((item for item in self._list_visible_items() if item.marker == marker), None)

    async def create(self, fields, marker):
        async with self._record_call("create") as fake_site:
            item_id = fake_site.add_item(project=self.name, marker=marker, **apply_lossy_conversion(fields))
            return fake_site.items[item_id]

    async def update(self, item, changes):
        async with self._record_call("update") as fake_site:
            fake_site.edit_fields(item.id, **apply_lossy_conversion(changes))

    async def comment(self, item, text, marker):
        async with self._record_call("comment") as fake_site:
            fake_site.add_comment(item.id, text, marker=marker)

    async def link(self, item, other, kind, *, present):
        async with self._record_call("link") as fake_site:
            if kind == "blocks":
                others = set(fake_site.items[item.id].blocked_by) - {other.id}
                fake_site.replace_attributes(
                    item.id, blocked_by=sorted(others | {other.id} if present else others), keep_timestamp=True
                )
            else:
                fake_site.replace_attributes(item.id, parent=other.id if present else None, keep_timestamp=True)

    async def download(self, attachment, path):
        async with self._record_call("download"):
            Path(path).write_text(attachment.id)


def make_fault(call, stage, error=None, times=1):
    """Return a fault that refuses `call` if `stage` is "before", and loses its response if it is "after"."""
    remaining = times

    def inject_fault(current_call, current_stage):
        nonlocal remaining
        if (current_call, current_stage) == (call, stage) and remaining:
            remaining -= 1
            raise error or (AbError("No answer.") if stage == "after" else RefusedError("Refused."))

    return inject_fault
