"""The Dolt store. The JSONL file in its repository is only an export: it is a fallback for reads, and never written."""

from collections.abc import Iterator
from contextlib import contextmanager

from allbeads.errors import NotFoundError, StoreError
from allbeads.host import Host
from allbeads.model import Rig
from allbeads_storage.beads_directory import BeadsDirectory
from allbeads_storage.dolt.bd import BdClient
from allbeads_storage.dolt.export import DoltExport
from allbeads_storage.dolt.fingerprints import DoltServer
lazy from allbeads.protocols.storage import Snapshot
lazy from allbeads.protocols.writing import Author, Writer
lazy from allbeads.records import BeadRecord, CommentRecord
lazy from allbeads_storage.dolt.writer import DoltWriter
lazy from allbeads_storage.jsonl.reader import JsonlFile
lazy from allbeads_storage.jsonl.store import parse_comments

_WRITER_LOCK_TIMEOUT_FACTOR = 5
"""A writer waits longer for the lock than a reader, which can fall back on the last export."""
_LOCAL_STATE_ENTRIES = frozenset({"dolt", "dolt-server.port", ".local_version"})
"""bd creates these in a checkout and git ignores them, so a fresh clone has none."""


class DoltStore:
    """A `Store` that is read with `bd export` and written with bd commands."""

    def __init__(self, host: Host, rig: Rig, directory: BeadsDirectory, layout: str) -> None:
        self._client = BdClient(host, rig, directory)
        has_local_state = bool(directory.entry_names & _LOCAL_STATE_ENTRIES)
        if layout == "dolt-server" and not (has_local_state or DoltServer(directory, self._client.env).is_configured):
            layout = "dolt-clone"
        self.layout = layout
        self.folder = directory.path
        self.export = DoltExport(self._client, directory, layout)

    def watched(self) -> list[str]:
        """Return the path of the export."""
        return [self.export.get_path()]

    def read(self) -> Snapshot:
        """Parse the export."""
        file = JsonlFile.read(self.export.get_path())
        if self.export.is_cached:
            # bd 0.62 exports each ephemeral bead twice. The user cannot fix that, so do not warn of it.
            file.superseded_lines.clear()
        return file.to_snapshot()

    @contextmanager
    def writing(self, author: Author) -> Iterator[Writer]:
        """Lock the store, invalidate the export, and yield a writer."""
        self.export.require_bd_available()
        with self._client.open_session(lock_timeout_factor=_WRITER_LOCK_TIMEOUT_FACTOR) as session:
            self.export.invalidate()
            try:
                yield DoltWriter(session, author, self._client.timeout)
            except NotFoundError as error:
                if "is not installed" not in error.message:
                    raise
                message = f"{self.folder} is a Dolt store, which only bd may change, and {error.message}"
                raise StoreError(message, error.hint) from None

    def comments(self, bead: BeadRecord) -> list[CommentRecord]:
        """Return the exported comments, or ask bd if the export has only their count, as in bd 0.62."""
        exported = parse_comments(bead.get("comments"))
        if exported or not bead.get("comment_count"):
            return exported
        self.export.require_bd_available()
        with self._client.open_session() as session:
            return parse_comments(session.run_json_command("--readonly", "comments", "--", bead["id"]))
