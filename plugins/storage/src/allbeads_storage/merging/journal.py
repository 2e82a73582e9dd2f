"""The record of a merge's decisions: notes for the user, and comments that preserve replaced text."""

import re
from collections.abc import Sequence
from functools import cached_property
lazy from uuid import NAMESPACE_URL, uuid5

lazy from allbeads.records import BeadRecord, CommentRecord

COMMENT_AUTHOR = "allbeads"


class MergeJournal:
    """Collects notes and creates comments deterministically. `files` has the contents of the merged versions."""

    def __init__(self, files: Sequence[bytes]) -> None:
        self.notes: list[str] = []
        self._files = files
        self._allocated_count = 0

    def add_comment(self, bead: BeadRecord, text: str, created_at: str) -> BeadRecord:
        """Return `bead` with a comment added, unless it already has one with this text."""
        comments = bead.get("comments", [])
        if any(comment.get("text") == text for comment in comments):
            return bead
        new_comment: CommentRecord = {
            "issue_id": bead["id"],
            "author": COMMENT_AUTHOR,
            "text": text,
            "created_at": created_at,
        }
        # br and bd up to 0.60 read only integer ids, and bd 0.62 only strings. Every bd accepts a missing id.
        if self._highest_comment_id is not None:
            new_comment = {"id": self.allocate_comment_id(), **new_comment}
        elif any(isinstance(comment.get("id"), str) for comment in comments):
            new_comment = {"id": str(uuid5(NAMESPACE_URL, ascii(new_comment))), **new_comment}
        return {**bead, "comments": [*comments, new_comment]}

    def allocate_comment_id(self) -> int:
        """Return an integer comment id that no version uses."""
        self._allocated_count += 1
        return (self._highest_comment_id or 0) + self._allocated_count

    @cached_property
    def _highest_comment_id(self) -> int | None:
        """None if the store does not use integer ids."""
        numbers = [int(number) for data in self._files for number in re.findall(rb'"id":\s*(\d{1,18})\b', data)]
        is_br = any(re.search(rb'"compaction_level":\s*0\b', data) for data in self._files)
        return max(numbers, default=0 if is_br else None)
