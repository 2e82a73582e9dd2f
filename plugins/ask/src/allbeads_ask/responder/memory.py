"""A role's memory: `memory.md` is a size-limited list of notes, and `memory.log.md` is the complete history."""

import re
import time
from typing import NamedTuple

from allbeads_ask.questions import Question, truncate_line
from allbeads_ask.responder.answer import Answer

MAX_MEMORY_BYTES = 16_000
_MAX_TOPIC_LENGTH = 80
_MAX_NOTE_LENGTH = 600
_MAX_NOTES_PER_ANSWER = 20
_SUMMARY_PREFIX = "- (asked) "
_NOTE_PATTERN = re.compile(r"[-*] +\*\*(.+?):?\*\*")
_FORMAT_MARKER = "<!-- format 1 -->"


class MemoryUpdate(NamedTuple):
    """The new text of memory.md, and the entries that were added to and removed from it."""

    text: str
    added: list[str]
    removed: list[str]


def update_memory(text: str, question: Question, answer: Answer, request: object) -> MemoryUpdate:
    """Apply a model's `request` to the `text` of memory.md.

    A valid request is `{"remember": {topic: note}, "forget": [topic]}`. Without one, a summary of the question and
    its answer is added instead.
    """
    if not isinstance(request, dict):
        request = {}
    notes = _format_notes(request.get("remember"), question)
    stale_topics = set(notes)
    if isinstance(request.get("forget"), list):
        stale_topics.update(_normalize_topic(topic).casefold() for topic in request["forget"])
    added = list(notes.values())
    if not stale_topics and not answer.cannot_answer:
        summary = f"{truncate_line(question.body, 200)} -> {truncate_line(answer.answer, 300)}"
        added = [f"{_SUMMARY_PREFIX}{question.sender}: {summary}"]

    old_entries = [entry for entry in _split_entries(text) if entry not in added]
    replaced = [entry for entry in old_entries if parse_note_topic(entry) in stale_topics]
    retained = [entry for entry in old_entries if parse_note_topic(entry) not in stale_topics]
    entries, evicted = _evict_entries(retained, added)
    removed = [entry for entry in replaced + evicted if entry]
    return MemoryUpdate("".join(f"{entry}\n" for entry in entries), added, removed)


def format_log_entry(question: Question, answer: Answer, update: MemoryUpdate) -> str:
    """Return the section of memory.log.md for one answer."""
    fields = {
        "Question": question.body,
        "Could not answer" if answer.cannot_answer else "Answer": answer.answer,
        "Rationale": answer.rationale,
        "References": "\n".join(answer.refs),
        "Actions": "\n".join(answer.actions),
        "Remembered": "\n".join(update.added),
        "Taken out of memory.md": "\n".join(update.removed),
    }
    timestamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    blocks = [f"\n## {timestamp} {question.id} from {question.sender} {_FORMAT_MARKER}\n"]
    for label, text in fields.items():
        if text.strip():
            # Quoting prevents the text from forging a section heading.
            blocks.append(f"{label}:\n" + "".join(f"> {line}\n" for line in text.splitlines()))
    return "\n".join(blocks)


def parse_note_topic(line: str) -> str | None:
    """Return the case-folded topic of a line of the form `- **topic:** note`, or None for any other line."""
    match = _NOTE_PATTERN.match(line)
    return _normalize_topic(match[1]).casefold() if match else None


def _format_notes(remember: object, question: Question) -> dict[str, str]:
    """Return the lines for the model's new notes, by case-folded topic."""
    if not isinstance(remember, dict):
        return {}
    attribution = "" if question.from_user else f" (while answering {question.sender})"
    notes = {}
    for key, note in list(remember.items())[:_MAX_NOTES_PER_ANSWER]:
        topic = _normalize_topic(key)
        if topic and note:
            notes[topic.casefold()] = f"- **{topic}:** {truncate_line(str(note), _MAX_NOTE_LENGTH)}{attribution}"
    return notes


def _split_entries(text: str) -> list[str]:
    """Split `text` into lines, but keep a note together with its indented continuation lines."""
    entries: list[list[str]] = []
    for line in text.rstrip().splitlines():
        if entries and line[:1].isspace() and line.strip() and parse_note_topic(entries[-1][0]):
            entries[-1].append(line)
        else:
            entries.append([line])
    return ["\n".join(lines) for lines in entries]


def _evict_entries(old_entries: list[str], new_entries: list[str]) -> tuple[list[str], list[str]]:
    """Return the entries that fit in `MAX_MEMORY_BYTES`, and the evicted ones.

    Old summaries are evicted first, then the oldest notes, then the user's text from its end, and new entries last.
    """
    entries = old_entries + new_entries

    def get_eviction_rank(index: int) -> tuple[int, int]:
        if index >= len(old_entries):
            return 3, index
        if entries[index].startswith(_SUMMARY_PREFIX):
            return 0, index
        return (1, index) if parse_note_topic(entries[index]) else (2, -index)

    sizes = [len(entry.encode()) + 1 for entry in entries]
    excess_bytes = sum(sizes) - MAX_MEMORY_BYTES
    evicted_indexes = set()
    for index in sorted(range(len(entries)), key=get_eviction_rank):
        if excess_bytes <= 0:
            break
        evicted_indexes.add(index)
        excess_bytes -= sizes[index]
    retained = [entry for index, entry in enumerate(entries) if index not in evicted_indexes]
    return retained, [entries[index] for index in sorted(evicted_indexes)]


def _normalize_topic(topic: object) -> str:
    return truncate_line(str(topic).replace("*", ""), _MAX_TOPIC_LENGTH).rstrip(": ")
