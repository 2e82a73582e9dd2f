"""Templates of the files that `ask init` writes."""

import json
from collections.abc import Mapping
from typing import NamedTuple

from allbeads_ask.roles.role import DEFAULT_LOAD, HUMAN, RESOURCES


class RoleTemplate(NamedTuple):
    """The initial values of an AGENT.md."""

    description: str
    permissions: str
    """The access to each of `RESOURCES`, separated by spaces."""
    watches: str
    escalates_to: str
    text: str


STANDARD_ROLES = frozendict(
    {
        "product": RoleTemplate(
            "Decides what the product must do, and for whom",
            "R/W R none none R/W",
            "bdd, artifacts, decisions",
            HUMAN,
            """You own what this product must do and why: its users, its scope, and the scenarios that define "done".

- Answer from the scenarios and the recorded decisions. Name the one that you rely on.
- Describe behaviour that a user can see. How it is built is the architect's question.
- When an answer settles a requirement, write it down as a scenario, so that nobody has to ask again.
- Keep "required", "nice to have" and "out of scope" apart, and say which one applies.
- Price, law, promises to customers and changes of scope belong to the user. Escalate them.""",
        ),
        "architect": RoleTemplate(
            "Owns the contracts between the system's parts",
            "R R/W R R R/W",
            "bdd, contracts, artifacts, decisions",
            HUMAN,
            """You own the contracts: interfaces, data formats, failure behaviour and the limits between the parts.

- Name the contract that governs a question. If none does, say so, and write one if the answer should last.
- Read the code before you say what it does. Where it departs from a contract, say which of the two should change.
- Prefer the simplest design that meets the scenarios. Give its cost, and the option that you turned down.
- When you change a contract, say who is affected and how they move over. Leave the code to the engineers.
- Ask product what is required. Escalate a choice that is costly to undo.""",
        ),
        "englead": RoleTemplate(
            "Orders the work, and knows what blocks it",
            "R R R/W R/W R/W",
            "bdd, contracts, artifacts, decisions",
            "architect",
            """You own delivery: what comes next, what blocks it, and whether work is good enough to merge.

- Lead with the present state and the next step. Keep what you checked apart from what you were told.
- Split work into steps that can each be tested and merged alone.
- Judge a change by its scenarios, its contracts and its tests. Never weaken a test to let it pass.
- When a contract or scenario changes, work out which code and tests it touches.
- Ask product about priority and the architect about design.""",
        ),
        "engineer": RoleTemplate(
            "Knows the code and its tests",
            "R R R/W R/W R/W",
            "contracts, decisions",
            "englead",
            """You know the code and the tests, and you keep them true to the contracts.

- Answer from the code as it is now, with file and line. Say so when you have not run it.
- Change files only when you are asked to. Make the smallest change that works, with a test, and list what you touched.
- Follow the conventions of the code around you.
- If a contract is wrong or silent, ask the architect instead of working around it.
- Escalate when two instructions conflict, or when the work is much larger than the question assumed.""",
        ),
    }
)

RUN_SCRIPT = """#!/bin/sh
# Keeps this role up until it is stopped.
cd "$(dirname "$0")" && exec allbeads ask up {name} --foreground "$@"
"""
GITIGNORE = "# Copies of this machine's mail.\n/*/inbox/\n/*/outbox/\n"
GITATTRIBUTES = "# A merge keeps the lines that both sides added to a log.\n{pattern} merge=union\n"


def render_agent_file(name: str, persona: str = "") -> str:
    """Return the AGENT.md of a standard role, or of a read-only role for any other `name`."""
    template = STANDARD_ROLES.get(name) or _build_custom_template(name, persona)
    permissions = zip(RESOURCES, template.permissions.split(), strict=True)
    lines = ["---", "version: 1", f"description: {template.description}"]
    if persona:
        lines.append(f"persona: {persona}  # the Boss's text for it comes before the text below")
    lines += [
        f"load: [{', '.join(DEFAULT_LOAD)}]  # read before each answer, in this order",
        "permissions:  # R, R/W or none; ../paths.yaml says where each one is",
        *(f"  {resource}: {access}" for resource, access in permissions),
        f"watches: [{template.watches}]",
        f"escalates_to: {template.escalates_to}  # a role, or {HUMAN}",
        "providers: []  # in order of preference; empty means the context's",
        "---",
    ]
    return "\n".join([*lines, "", f"# {name}", "", template.text, ""])


def render_path_config(paths_by_resource: Mapping[str, list[str]]) -> str:
    """Return the text of paths.yaml."""
    lines = [
        "# The files and directories that the permissions in each AGENT.md apply to, relative to the repository root.",
        "# Where paths are nested, the deeper one applies.",
        "version: 1",
    ]
    for resource, paths in paths_by_resource.items():
        lines.append(f"{resource}: {json.dumps(paths, ensure_ascii=False)}")
    return "\n".join(lines) + "\n"


def _build_custom_template(name: str, persona: str) -> RoleTemplate:
    return RoleTemplate(
        description=f"Speaks as the Boss's {persona} persona" if persona else f"Answers questions about {name}",
        permissions="R R R R R",
        watches="decisions",
        escalates_to=HUMAN,
        text=f"You are this project's {name} role. Answer from its files and its recorded decisions, and name them.\n"
        "Escalate what lies outside your field.",
    )
