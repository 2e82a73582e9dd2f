"""Runs the sandboxed agent turn that answers one question."""

import os
import shutil
from collections.abc import Sequence
from tempfile import TemporaryDirectory
from typing import override

import trio

from allbeads.errors import AbError
from allbeads.files import private_folder, read_text, replace_file
from allbeads.paths import is_within
from allbeads.protocols.agents import Outcome, Provider
from allbeads.protocols.sandboxes import Walls
from allbeads_agents.api import (
    AgentTurn,
    CommandStoppedError,
    TurnObserver,
    create_workplace,
    format_failure_reasons,
    get_rig_provider_names,
    load_configured_sandbox,
    run_agent_turn,
    run_with_failover,
    select_usable_providers,
)
from allbeads_ask.history.events import append_lines
from allbeads_ask.history.pending_changes import remove_pending_changes
from allbeads_ask.questions import Question
from allbeads_ask.responder.answer import Answer, TurnFailure, parse_answer
from allbeads_ask.responder.crash_recovery import journal_turn, recover_killed_turns
from allbeads_ask.responder.file_access import AccessMap, prepare_access_map
from allbeads_ask.responder.file_changes import ChangeTracker, select_public_hashes
from allbeads_ask.responder.mcp_tool import create_ask_tool
from allbeads_ask.responder.memory import format_log_entry, update_memory
from allbeads_ask.responder.prompt import Prompt
from allbeads_ask.roles.project import AskProject
from allbeads_ask.roles.role import Role

DEFAULT_TIMEOUT = 1800
_REFUSAL_REASONS = ("quota", "rate-limit", "auth", "service", "network")


async def answer_question(
    project: AskProject, role: Role, question: Question, *, timeout: float = DEFAULT_TIMEOUT
) -> Answer:
    """Have `role` answer `question`, allowing each provider `timeout` seconds.

    The caller must ensure that a role answers one question at a time.
    """
    host = project.host
    recover_killed_turns(project)  # before the role can read what they left behind
    try:
        names = role.providers or get_rig_provider_names(host, project.rig)
        providers, reasons = select_usable_providers(host, project.rig.context, names, role="ask", task=question.id)
        if not providers:
            detail = f"No provider can answer. {format_failure_reasons(reasons)}".strip()
            return Answer(failure="unavailable", failure_detail=detail)
        _read_memory(project, role)  # if the memory is unusable, fail before any money is spent
        return await _run_turn(project, role, question, providers, reasons, timeout)
    except CommandStoppedError as error:
        if error.details.get("over_budget"):
            return Answer(failure="budget", failure_detail=error.message)
        return Answer(failure="unavailable", failure_detail=f"{error.message} {error.hint}".strip())


class _FailureCollector(TurnObserver):
    """Collects how each provider's attempt failed."""

    def __init__(self) -> None:
        self._failures: set[str] = set()

    @override
    def on_end(self, outcome: Outcome) -> None:
        self._failures.add(str(outcome.failure))

    def classify_failure(self) -> TurnFailure:
        failures = self._failures.difference(_REFUSAL_REASONS)
        if not failures:
            return "unavailable"
        return "timeout" if failures == {"timeout"} else "crash"


async def _run_turn(
    project: AskProject,
    role: Role,
    question: Question,
    providers: Sequence[Provider],
    failure_reasons: dict[str, str],
    timeout: float,
) -> Answer:
    host = project.host
    # Otherwise a sandboxed worker could have the engineer edit the user's checkout without a review.
    may_write = question.from_user and project.rig.trust != "untrusted"
    sandbox = load_configured_sandbox(host)
    tools = [create_ask_tool(question)]
    collector = _FailureCollector()
    homes_directory = os.path.join(project.state_directory, "homes", role.name)
    shutil.rmtree(homes_directory, ignore_errors=True)  # left by a killed process

    with prepare_access_map(project, role, may_write=may_write) as access_map:
        prompt = Prompt(project, role, access_map, question, may_write=may_write)
        tracker = ChangeTracker.capture_baseline(access_map)

        async def run_provider(provider: Provider) -> Outcome:
            # Each attempt gets a new HOME, so that a read-only turn can leave nothing for a turn that may write.
            with TemporaryDirectory(dir=private_folder(homes_directory), ignore_cleanup_errors=True) as home:
                walls = _build_walls(project, access_map, home)
                workplace = create_workplace(host, project.rig, sandbox, access_map.root, walls)
                turn = AgentTurn(workplace, "ask", question.id, question.to, prompt.text, timeout, tools=tools)
                return await run_agent_turn(host, provider, turn, collector)

        with journal_turn(project, question, tracker):
            try:
                result = await run_with_failover(providers, run_provider, failure_reasons)
            finally:
                written_hashes, revert_notes = tracker.finalize_changes(project, question.id)

    output_hashes = select_public_hashes(project, written_hashes)
    if result is None:
        return Answer(
            actions=revert_notes,
            input_hashes=select_public_hashes(project, prompt.input_hashes),
            output_hashes=output_hashes,
            failure=collector.classify_failure(),
            failure_detail=f"No provider answered. {format_failure_reasons(failure_reasons)}",
        )
    provider, report = result
    answer = parse_answer(report)
    prompt.add_cited_files(answer.refs)
    remove_pending_changes(project, role.name, prompt.pending_changes)
    answer = answer._replace(
        actions=[*answer.actions, *revert_notes],
        input_hashes=select_public_hashes(project, prompt.input_hashes),
        output_hashes=output_hashes,
        provider=provider.name,
    )
    await trio.to_thread.run_sync(_save_memory, project, role, question, answer, report.get("memory"))
    return answer


def _build_walls(project: AskProject, access_map: AccessMap, home: str) -> Walls:
    role_directories = (project.agents_directory, project.shared_directory)
    external_directories = [path for path in role_directories if not is_within(path, project.rig.path)]
    hidden_paths = [*access_map.list_mounts("none"), *external_directories]
    return Walls(home, access_map.list_mounts("write"), access_map.list_mounts("read"), [], hidden_paths)


def _read_memory(project: AskProject, role: Role) -> str:
    project.reject_symlinks(role.memory_log_path)
    project.reject_symlinks(role.memory_path)
    return read_text(role.memory_path) if os.path.exists(role.memory_path) else ""


def _save_memory(project: AskProject, role: Role, question: Question, answer: Answer, request: object) -> None:
    """Update the role's memory. A failure is only a warning, so that an answer that was paid for is not lost."""
    try:
        update = update_memory(_read_memory(project, role), question, answer, request)
        # The log is written first, because it preserves the entries that the update removes.
        append_lines(role.memory_log_path, format_log_entry(question, answer, update).encode(errors="replace"))
        replace_file(role.memory_path, update.text.encode(errors="replace"), mode=0o666)
    except (AbError, OSError) as error:
        project.host.screen.warn(f"{role.name} will not remember {question.id}: {error}")
