"""The MCP tool `ask`. Every MCP server imports this module, so it loads the rest of the package lazily."""

from functools import partial

import trio

from allbeads.errors import UsageError
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.model import Record
from allbeads.protocols.tools import AgentTool, ToolCall
from allbeads_ask.questions import ABANDONED_STATUSES, ANSWERED, Question, QuestionResult
lazy from allbeads_ask.dispatch.operations import ask_question, collect_answer

_MAX_WAITING_CALLS = 64
_REQUIRED_KEYS = ("id", "status", "answer", "rationale", "refs")
_OPTIONAL_KEYS = ("actions", "followup", "answered_by", "reason")


def create_ask_tool(parent: Question | None = None) -> AgentTool:
    """Return the tool. For a role, `parent` is its current question, whose chain of askers no argument can change."""
    # A separate thread limit, so that calls that wait for a role do not block other tools.
    limiter = trio.CapacityLimiter(_MAX_WAITING_CALLS)

    # Agent CLIs abort a call after a minute, which would lose the question's id. The default wait is shorter.
    async def ask(call: ToolCall, role: str = "", question: str = "", id: str = "", wait_seconds: float = 50) -> Record:
        """Ask a standing role (product, architect, englead, engineer or RIG:ROLE) instead of guessing.

        If the answer is not there yet, call again with only its id.
        """
        host = call.host.derive(cwd=call.rig.path)
        if role and not id:
            operation = partial(ask_question, host, role, question)
        elif id and not role and not question:
            operation = partial(collect_answer, host, id)
        else:
            raise UsageError("A call is for a new question or for an earlier one.", "Give role and question, or id.")
        run_operation = partial(
            operation,
            asker=call.agent or f"guest@{call.rig.name}",  # an MCP client is never the user, even if it is unconfined
            parent=parent,
            timeout=wait_seconds,
            checkpoint=trio.from_thread.check_cancelled,
        )
        return _build_reply(await trio.to_thread.run_sync(run_operation, limiter=limiter))

    return AgentTool("ask", ask, for_workers=True)


def _build_reply(result: QuestionResult) -> Record:
    """Return only the fields that are useful to a model."""
    fields = dict(result)
    reply = {key: fields[key] for key in _REQUIRED_KEYS}
    reply.update((key, fields[key]) for key in _OPTIONAL_KEYS if fields[key])
    if result["status"] not in (ANSWERED, *ABANDONED_STATUSES):
        reply["hint"] = "The question is saved. Call again with only this id."
    return reply


@hookimpl
def ab_agent_tools(host: Host) -> list[AgentTool]:
    """Provide the tool `ask`."""
    return [create_ask_tool()]
