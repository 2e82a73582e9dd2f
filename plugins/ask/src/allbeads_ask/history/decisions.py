"""Records a decision as a page in `shared/decisions/`, and as an event that lists its sources."""

import os
import re
from collections.abc import Sequence

from allbeads.files import replace_file
from allbeads_ask.history.events import Event, append_event, get_date
from allbeads_ask.history.file_trees import hash_file
from allbeads_ask.roles.project import AskProject

_MAX_SLUG_LENGTH = 48
_MAX_TITLE_LENGTH = 100


def record_decision(
    project: AskProject, question: str, decision: str, *, by: str, rationale: str = "", sources: Sequence[str] = ()
) -> Event:
    """Write the page and the event, and return the event, whose `id` and `path` identify the decision.

    `sources` are the ids of the questions and votes that led to the decision.
    """
    date = get_date()
    unique_name = f"{date.replace('-', '')}-{os.urandom(3).hex()}"
    decision_id = f"decision-{unique_name}"
    slug = "-".join(re.findall("[a-z0-9]+", question.lower()))[:_MAX_SLUG_LENGTH]
    path = os.path.join(project.decisions_directory, f"{unique_name}-{slug}".rstrip("-") + ".md")

    title = " ".join(question.split())[:_MAX_TITLE_LENGTH]
    page = f"# {title}\n\nDecided by {by} on {date}. See `ask trace {decision_id}`.\n"
    for heading, text in (("Question", question), ("Decision", decision), ("Rationale", rationale)):
        if text.strip():
            page += f"\n## {heading}\n\n{text.strip()}\n"

    project.reject_symlinks(project.event_log_path)  # checked first, so that no page is written without its event
    project.reject_symlinks(project.decisions_directory)
    os.makedirs(project.decisions_directory, exist_ok=True)
    replace_file(path, page.encode(errors="replace"), mode=0o666)
    fields = Event(
        id=decision_id,
        question=question,
        decision=decision,
        rationale=rationale,
        by=by,
        sources=list(sources),
        path=project.get_portable_path(path),
        hash=hash_file(path),
    )
    return append_event(project, "decision", fields)
