"""The planning agent's prompt. All text written by others is quoted as JSON."""

import json
from typing import NamedTuple

from allbeads.host import Host
from allbeads_agents.api import build_bead_prompt_data, build_framed_prompt, truncate_text
from allbeads_boss.api import (
    MAX_PLAN_CHILDREN,
    BossTeam,
    PlanChild,
    PlanQuestion,
    is_awaiting_approval,
    list_epic_children,
    read_persona,
)
from allbeads_federation.api import BeadDetail, get_bead

_MAX_EPIC_LENGTH = 20_000
_MAX_PERSONA_LENGTH = 4000
_MAX_EXISTING_CHILDREN = 5 * MAX_PLAN_CHILDREN
_TASK = f"""You split one epic into tasks for a team's repositories, which are called rigs. You change nothing: the \
user reads your plan and decides. You have no checkout, but your tools can read the rigs' tasks (beads).

- A child is one change in one of the listed rigs, small enough for one pull request. \
Propose {MAX_PLAN_CHILDREN} at most.
- Its description is all that its coder is told, so say what must be true when it is done.
- `after` has the keys of the children that must be merged before it can start. Add none that it does not need.
- Leave out rigs with nothing to do, and work that the epic's existing children cover.
- If there is an earlier plan, propose a whole new one in its place."""
_REPORT_FORMAT = """End with one line of JSON, and nothing after it:
{"status": "success", "summary": "<why this split>", "children": [{"key": "<one short word>", "rig": "…", \
"title": "…", "description": "…", "after": ["<key>"]}]}
If you can't plan without an answer, use the status "human-action-required" and ask in the summary."""


class PlanHistory(NamedTuple):
    """What a new plan must take into account."""

    previous_children: list[PlanChild]
    feedback: list[str]
    questions: list[PlanQuestion]


def build_planner_prompt(host: Host, team: BossTeam, epic: BeadDetail, history: PlanHistory, rejection: str) -> str:
    """Return the prompt. `rejection` is why the agent's previous attempt was invalid, or an empty string."""
    persona_names = {
        member.rig.name: member.annotations.get("persona") or team.default_persona for member in team.members
    }
    personas = {name: read_persona(team.boss.rig.path, name) for name in set(persona_names.values()) if name}
    children = (get_bead(host, child["uri"]) for child in list_epic_children(epic)[:_MAX_EXISTING_CHILDREN])
    # An outside contributor's issue must not reach an agent before the user has approved it.
    approved_children = [child for child in children if not is_awaiting_approval(child)]
    data = {
        "epic": build_bead_prompt_data(epic, _MAX_EPIC_LENGTH),
        "rigs": [{"name": name, "persona": persona or None} for name, persona in persona_names.items()],
        "personas": {name: truncate_text(text, _MAX_PERSONA_LENGTH) for name, text in sorted(personas.items()) if text},
        "existing_children": [
            {field: child.get(field) for field in ("title", "status", "labels")} for child in approved_children
        ],
        "earlier_plan": history.previous_children,
        "your_earlier_questions": history.questions,
        "why_your_last_plan_was_refused": rejection,
    }
    feedback = ""
    if history.feedback:
        feedback = f"The user asks for this, the latest last: {json.dumps(history.feedback, ensure_ascii=False)}"
    return build_framed_prompt([_TASK, feedback], data, _REPORT_FORMAT)
