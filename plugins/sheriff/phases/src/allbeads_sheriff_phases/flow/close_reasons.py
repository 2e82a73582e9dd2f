"""The close reason of a Boss's bead. It is mirrored to trackers, where it may be all that a reader sees of the work."""

from collections.abc import Collection, Sequence

from allbeads.records import BeadRecord

_MAX_TOTAL_LENGTH = 8000
_MAX_ENTRY_LENGTH = 1000
_MAX_ENTRIES = 40
_UNREADABLE_RIGS_MARKER = ". Not read: "
"""It is stored in close reasons and parsed again, so it must not change."""


def summarize_copies(copies: Sequence[BeadRecord]) -> str:
    """Return the close reason of an original whose copies are all closed or deleted."""
    return "; ".join(_format_entries([(copy["id"], copy) for copy in copies])) or "Its copies were deleted"


def summarize_children(children: Sequence[BeadRecord]) -> str:
    """Return the close reason of an epic whose children are all closed."""
    entries = [(f"- {child['title'][:100]}", child) for child in sorted(children, key=lambda child: child["id"])]
    return "Its last child closed.\n\n" + "\n".join(_format_entries(entries))


def append_unreadable_rigs(reason: str, rig_names: Collection[str]) -> str:
    """Return `reason` with a note of the rigs that could not be read when the bead was closed."""
    return reason + _UNREADABLE_RIGS_MARKER + ", ".join(rig_names) if rig_names else reason


def parse_unreadable_rigs(reason: str) -> list[str]:
    """Return the rig names that `append_unreadable_rigs` added to `reason`."""
    return reason.partition(_UNREADABLE_RIGS_MARKER)[2].split(", ")


def _format_entries(entries: Sequence[tuple[str, BeadRecord]]) -> list[str]:
    included = entries[:_MAX_ENTRIES]
    lines = []
    for heading, bead in included:
        max_length = min(_MAX_TOTAL_LENGTH // len(included), _MAX_ENTRY_LENGTH)
        lines.append(_truncate_middle(f"{heading}: {bead.get('close_reason') or 'closed'}", max_length))
    if len(entries) > _MAX_ENTRIES:
        lines.append(f"and {len(entries) - _MAX_ENTRIES} more")
    return lines


def _truncate_middle(text: str, max_length: int) -> str:
    # The end is preserved because it holds the pull request's URL.
    line = " ".join(text.split())
    half = max_length // 2
    return line if len(line) <= 2 * half else f"{line[: half - 1]}…{line[-half:]}"
