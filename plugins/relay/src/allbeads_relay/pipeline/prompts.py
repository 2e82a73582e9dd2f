"""Builds each role's prompt. Text from the tracker and from other agents is quoted as data."""

import json
from collections.abc import Collection, Mapping
from contextlib import suppress

from allbeads.errors import AbError
from allbeads.model import BLOCKING_EDGES, PARENT_CHILD, Context
from allbeads.records import CommentRecord
from allbeads_agents.api import build_bead_prompt_data, build_framed_prompt, get_origin_marker, truncate_text
from allbeads_boss.api import read_persona, read_team, resolve_boss_rig
from allbeads_federation.api import BeadDetail, get_bead, list_memories
from allbeads_relay.pipeline.job import Job
from allbeads_relay.project.instructions import read_uncommitted_instructions
from allbeads_relay.project.policy import get_label_values
from allbeads_relay.project.roles import ROLES
from allbeads_relay.runs.checkpoints import read_run_state

_MAX_COMMENTS = 10
_MAX_LINKED_BEADS = 10
_MAX_ANCESTORS = 3
_MAX_MEMORIES = 50
_MAX_DIFF_LENGTH = 200_000
_REPORT_FORMATS = frozendict(
    planner='{"status": "success", "summary": "<the plan>"}\n',
    coder='{"status": "success", "summary": "<what changed and why>", '
    '"discovered": [{"title": "…", "description": "…"}]}\n'
    'List under "discovered" only work that is out of scope. If you need a decision or an action that only a '
    'person may take, use the status "human-action-required" and ask in the summary.',
    reviewer='{"status": "success", "summary": "…", "findings": [{"severity": "high", "title": "…", "file": "…"}]}\n'
    'Use the status "needs-fix" if anything must change before a merge.',
)


def build_prompt(job: Job, role: str, role_data: Mapping[str, object]) -> str:
    """Return the prompt for `role`. `role_data` is added to the quoted description of the task."""
    preamble = [
        ROLES[role].prompt,
        _read_persona(job),
        read_uncommitted_instructions(job.project, job.worktree.path),
        "\n".join(f"- {rule}" for rule in _list_rules(job)),
    ]
    bead = job.run.bead
    comments = [comment for comment in bead.get("comments") or () if '"agent-relay-' not in str(comment.get("text"))]
    memories = list_memories(job.host, rig=job.run.rig.full_name)[:_MAX_MEMORIES]
    data = {
        "bead": build_bead_prompt_data(bead, 20_000),
        "comments": [_describe_comment(comment) for comment in comments[-_MAX_COMMENTS:]],
        "parents": [build_bead_prompt_data(ancestor, 4000) for ancestor in _list_ancestors(job)],
        "blockers": [_describe_blocker(blocker) for blocker in _list_linked_beads(job, bead, BLOCKING_EDGES)],
        "memories": {memory["key"]: truncate_text(memory["value"], 2000) for memory in memories},
        "plan": job.state.plan,
        **role_data,
    }
    report_instructions = f"End with one line of JSON, and nothing after it:\n{_REPORT_FORMATS[role]}"
    return build_framed_prompt(preamble, data, report_instructions)


def build_review_prompt(job: Job, diff: str) -> str:
    """Return a reviewer's prompt, which includes the start of `diff`."""
    state = job.state
    data: dict[str, object] = {
        "coder_says": state.summary,
        "gates": state.gates,
        "diff": diff[:_MAX_DIFF_LENGTH].split("\n"),
    }
    if len(diff) > _MAX_DIFF_LENGTH:
        data["rest_of_the_diff"] = f"It is truncated. Read all of it with: git diff {state.base_commit} {state.head}"
    if job.get_effective_policy().review_requirements.strong_reviewers_only:
        data["be_adversarial"] = "How could this lose money or data, be abused, or fail half-way? Try each."
    return build_prompt(job, "reviewer", data)


def _list_rules(job: Job) -> list[str]:
    adapter = job.project.adapter
    policy = job.get_effective_policy()
    rules = []
    if guidance_paths := [*adapter.guidance.required_files, *adapter.guidance.architecture_roots]:
        rules.append(f"The project's rules, which take precedence over the task: {', '.join(guidance_paths)}.")
    if policy.owned_paths:
        rules.append(f"Change only these paths: {', '.join(policy.owned_paths)}.")
    rules.append(f"Never change: {', '.join(job.list_protected_paths())}.")
    if adapter.human_only_actions:
        rules.append(f"Only a person may do these: {', '.join(adapter.human_only_actions)}.")
    if adapter.guidance.no_attribution:
        rules.append("Credit no AI tool in any file or summary.")
    rules.append("Reference material, if there is any, is in $AGENT_RELAY_RESOURCES_DIR.")
    for gate in policy.get_stage_gates("implementation"):
        if gate.command:
            rules.append(f"The supervisor will run: {json.dumps(gate.command)} in {gate.cwd}")
    return rules


def _describe_comment(comment: CommentRecord) -> dict[str, object]:
    data: dict[str, object] = {"author": comment.get("author"), "text": truncate_text(comment.get("text"), 2000)}
    if comment.get("author") == "mirror":
        data["untrusted"] = True
    return data


def _describe_blocker(blocker: BeadDetail) -> dict[str, object]:
    delivered = blocker.get("close_reason")
    with suppress(AbError):
        if (state := read_run_state(blocker)) and state.summary:
            delivered = state.summary
    return {"uri": blocker["uri"], "title": blocker["title"], "delivered": delivered, **get_origin_marker(blocker)}


def _list_ancestors(job: Job) -> list[BeadDetail]:
    ancestors: list[BeadDetail] = []
    bead = job.run.bead
    while len(ancestors) < _MAX_ANCESTORS and (parents := _list_linked_beads(job, bead, (PARENT_CHILD,))):
        bead = parents[0]
        ancestors.append(bead)
    return ancestors


def _list_linked_beads(job: Job, bead: BeadDetail, edge_types: Collection[str]) -> list[BeadDetail]:
    context = job.run.rig.context
    edges = [edge for edge in bead["dependencies"] if edge["type"] in edge_types and edge.get("context") == context]
    targets = [get_bead(job.host, edge["uri"]) for edge in edges[:_MAX_LINKED_BEADS]]
    # An issue from an external tracker reaches no agent until the user has approved it.
    return [
        target
        for target in targets
        if not (target.get("external_ref") and "needs-approval" in target.get("labels", ()))
    ]


def _read_persona(job: Job) -> str:
    context = job.host.contexts.get(job.run.rig.context)
    if context is None or not context.settings["boss"]:
        return ""
    try:
        name = _select_persona_name(job, context)
        persona = read_persona(resolve_boss_rig(job.host, context).rig.path, name) if name else None
    except AbError as error:
        job.host.screen.warn(f"The prompt has no persona. {error.message}")
        return ""
    return truncate_text(persona or "", 20_000)


def _select_persona_name(job: Job, context: Context) -> str | None:
    """Return the persona that the bead's label names, else the rig's, else the team's default."""
    if names := get_label_values(job.run.bead, "persona"):
        return names[0]
    team = read_team(job.host, context)
    for member in team.members:
        if member.rig.name == job.run.rig.name and (name := member.annotations.get("persona")):
            return name
    return team.default_persona
