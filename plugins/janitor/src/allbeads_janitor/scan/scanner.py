"""Scans a whole repository. Findings are stored in a temporary SQLite database, so that memory use stays bounded."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

from allbeads.host import Host
from allbeads.identity import environment
from allbeads.model import Rig
from allbeads_janitor.scan.analyzer import BatchResult, Finding
from allbeads_janitor.scan.files import iter_paths, list_files
from allbeads_janitor.scan.pool import analyze_files
from allbeads_janitor.scan.redaction import REDACTED_TEXT, split_words
from allbeads_janitor.scan.required_files import list_missing_files

_MAX_READ_ERRORS = 5
_SCHEMA = """
    CREATE TABLE findings (kind, path, line, label, quote, sequel);
    CREATE TABLE sources (kind, path, line, label, quote, sequel, names);
    CREATE TABLE referenced_names (name PRIMARY KEY) WITHOUT ROWID;
"""
_ADD_UNTESTED = """
    INSERT INTO findings SELECT kind, sources.path, line, label, quote, sequel FROM sources
    WHERE NOT EXISTS (SELECT 1 FROM json_each(names) CROSS JOIN referenced_names ON name = +value)
"""


class ScanResult:
    """The findings and file counts of one scan."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self.read_count = 0
        self.skip_counts: Counter[str] = Counter()
        self.read_errors: list[str] = []
        """The first few unreadable files, each with its cause."""
        self._secret_words: set[str] = set()
        self._database = database
        database.executescript(_SCHEMA)

    def add_batch(self, batch: BatchResult) -> None:
        """Merge the result of one batch."""
        self.read_count += batch.file_count - batch.skip_counts.total()
        self.skip_counts += batch.skip_counts
        self.read_errors = (self.read_errors + batch.read_errors)[:_MAX_READ_ERRORS]
        self._secret_words |= batch.secret_words
        sources = [(*finding, json.dumps(names)) for finding, names in batch.untested_candidates]
        self._database.executemany("INSERT INTO findings VALUES (?, ?, ?, ?, ?, ?)", batch.findings)
        self._database.executemany("INSERT INTO sources VALUES (?, ?, ?, ?, ?, ?, ?)", sources)
        self._database.executemany("INSERT OR IGNORE INTO referenced_names VALUES (?)", zip(batch.referenced_names))

    def add_untested_findings(self) -> None:
        """Report the source files that no test references. Call this once, after the last batch."""
        self._database.execute(_ADD_UNTESTED)

    def iter_findings(self) -> Iterator[Finding]:
        """Yield the findings by kind, path and line, except that untested files are ordered by decreasing length."""
        order = "kind, CASE kind WHEN 'untested' THEN -line END, path, line"
        for finding in map(Finding._make, self._database.execute(f"SELECT * FROM findings ORDER BY {order}")):
            is_safe = self._secret_words.isdisjoint(split_words(f"{finding.quote} {finding.sequel}"))
            yield finding if is_safe else finding._replace(quote=REDACTED_TEXT, sequel="")

    def count_findings_by_file(self, kind: str) -> Iterable[tuple[str, int]]:
        """Return each path that has findings of `kind`, with their count."""
        return self._database.execute("SELECT path, count(*) FROM findings WHERE kind = ? GROUP BY path", [kind])


@contextmanager
def scan_repository(host: Host, rig: Rig) -> Iterator[ScanResult]:
    """Scan the checkout of `rig`. The result is valid until the context manager exits."""
    git_output = list_files(rig.path, environment(host, "" if rig.trust == "found" else rig.context))
    file_count = sum(1 for _ in iter_paths(git_output))
    # The kernel's SQLite set-up is for named files. An empty name gives a private one that is deleted on close.
    with closing(sqlite3.connect("")) as database:
        scan = ScanResult(database)
        with (
            closing(analyze_files(rig.path, iter_paths(git_output), file_count)) as batches,
            host.screen.progress("Reading files", file_count) as advance,
        ):
            for batch in batches:
                scan.add_batch(batch)
                for _ in range(batch.file_count):
                    advance()
        scan.add_batch(BatchResult(0, [Finding("missing", name, 0, name) for name in list_missing_files(rig.path)]))
        scan.add_untested_findings()
        yield scan
