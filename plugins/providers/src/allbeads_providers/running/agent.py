"""`Agent` implements the kernel's `Provider` protocol for any program with line-based output."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import AsyncIterable, Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import ClassVar, NamedTuple, Self

import trio

from allbeads.credentials import checked_url, secret
from allbeads.errors import AbError, unwrap_exception_group
from allbeads.files import private_folder
from allbeads.host import Host
from allbeads.identity import environment
from allbeads.protocols.agents import Assignment, Outcome, Provider, Usage
from allbeads.records import AgentEvent
from allbeads_providers.accounts import Account, find_program, get_context_settings, list_provider_names, read_account
from allbeads_providers.running.home_files import link_login, write_home_file
from allbeads_providers.running.process import run_agent_process
from allbeads_providers.running.reports import parse_agent_report
from allbeads_providers.running.transcript import CONVERSATION_ID_PATTERN, Transcript
from allbeads_providers.running.usage import add_usage, update_conversation_totals

MCP_SERVER = "allbeads"
"""The name under which an agent sees the MCP server of `Assignment.mcp`."""
_PROXY_VARIABLES = ("HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "https_proxy", "http_proxy", "no_proxy")


class Start(NamedTuple):
    """How to start an agent's program."""

    args: Sequence[str]
    """The command-line arguments, without the program."""
    env: Mapping[str, str]
    stdin: str = ""
    files: Mapping[str, str] = frozendict()
    """The contents of files to write first, by path relative to the run's HOME."""


class Agent(ABC):
    """Base class of providers. It handles accounts, the sandbox, timeouts, nudges and the report.

    A subclass sets `kind` and `transcript`, and implements `start`.
    """

    kind: ClassVar[str]
    """The value of `providers.NAME.kind` that selects this class, and the default program."""
    transcript: ClassVar[type[Transcript]]
    """The class that parses the program's output."""
    requires_config: ClassVar[bool] = False
    """Whether providers of this kind exist only where a `[providers.NAME]` table sets `kind`."""
    default_vendor: ClassVar[str | None] = None
    strong_by_default: ClassVar[bool] = False
    login_file: ClassVar[str | None] = None
    """The path of the program's login, relative to HOME. None if the program needs no login."""
    links_login: ClassVar[bool] = True
    """Whether `login_file` in the run's HOME is a symbolic link to the context's login."""
    key_variables: ClassVar[Mapping[str, str]] = frozendict()
    """The program's conventional variables for a token, each with its `token_kind`."""
    url_variable: ClassVar[str] = ""
    """The program's conventional variable for `base_url`."""

    def __init__(self, host: Host, name: str, context: str = "") -> None:
        self.host = host
        self.name = name
        self.context = context

    @classmethod
    def list_configured(cls, host: Host) -> list[Provider]:
        """Return an instance for each provider of this kind."""
        names = list_provider_names(host, cls.kind, include_default=not cls.requires_config)
        return [cls(host, name) for name in names]

    def for_context(self, context: str) -> Self:
        """Return this provider, bound to the account of `context`."""
        return self if context == self.context else type(self)(self.host, self.name, context)

    @abstractmethod
    def start(self, assignment: Assignment, token: str | None) -> Start:
        """Return how to start the program for `assignment`. Without a `token`, the program uses its login."""

    def refusal(self, assignment: Assignment) -> str | None:
        """Return why it is unsafe to start the program in the assignment's worktree, or None if it is safe."""
        return None

    def build_login_command(self) -> Start | None:
        """Return the interactive login command, if any. It runs with the login directory as HOME."""
        return None

    @property
    def vendor(self) -> str:
        """The maker of the model, in lower case."""
        return (self.account.vendor or self.default_vendor or self.name).lower()

    @property
    def is_strong(self) -> bool:
        """Whether the provider may review the risk classes that require strong reviewers."""
        return self.strong_by_default if self.account.strong is None else self.account.strong

    @cached_property
    def account(self) -> Account:
        """The context's account. Without a configured token or a login, it falls back to `key_variables`."""
        account = read_account(self.host, self.context, self.name, self.kind)
        if account.has_token or os.path.exists(self.get_login_path(account)):
            return account
        # With several contexts, a key inherited from the shell could belong to any of them.
        is_only_context = set(self.host.settings.contexts) <= {self.context}
        context_variables = get_context_settings(self.host, self.context).get("env", {})
        env = environment(self.host, self.context)
        for variable, token_kind in self.key_variables.items():
            if env.get(variable, "").strip() and (is_only_context or variable in context_variables):
                base_url = account.base_url or env.get(self.url_variable, "").rstrip("/") or None
                return account._replace(token_env=variable, token_kind=token_kind, base_url=base_url)
        return account

    def get_login_path(self, account: Account) -> str:
        """Return the path of the account's login file, or "" if the program has none."""
        return os.path.join(account.login_directory, self.login_file) if self.login_file else ""

    def unusable(self, context: str) -> str | None:
        """Return why the provider cannot run in `context`, or None if it can."""
        return self.for_context(context).find_account_problem()

    def find_account_problem(self) -> str | None:
        """Return what the bound account lacks, as a clause that follows the provider's name, or None."""
        account = self.account
        if find_program(self.host, account) is None:
            return f"{account.program} is not installed, or can't be run"
        for mount in account.read_only_mounts:
            if not os.path.exists(mount):
                return f"`providers.{self.name}.read_only_mounts` names {mount}, which does not exist"
        if account.token_env and not environment(self.host, self.context).get(account.token_env, "").strip():
            return f"${account.token_env} is not set"
        if self.login_file and not account.has_token and not os.path.exists(self.get_login_path(account)):
            if not self.context:
                return f"it has no account; run `ab rig add . --context NAME`, then `ab relay login {self.name}`"
            login = f"ab relay login {self.name} --context {self.context}"
            return f"it has no account; run `{login}`, or set `contexts.{self.context}.accounts.{self.name}.token_env`"
        if account.base_url:
            try:
                checked_url(account.base_url)
            except AbError as error:
                # A URL from the config has been validated, so this one came from the variable.
                return f"${self.url_variable}: {error.message}"
        return None

    async def work(
        self, assignment: Assignment, emit: Callable[[AgentEvent], None], nudges: AsyncIterable[str] | None = None
    ) -> Outcome:
        """Run one turn with the account of the rig's context. See `Provider.work`."""
        agent = self.for_context(assignment.workplace.rig.context)
        try:
            token = await trio.to_thread.run_sync(agent._resolve_token, abandon_on_cancel=True)
        except AbError as error:
            outcome = Outcome(None, "auth", error.message)
        else:
            outcome = await _Turn(agent, assignment, token, emit).run(nudges)
        if outcome.failure:
            emit({"event": "error", "text": f"{outcome.failure}: {outcome.detail}"})
        return outcome

    def build_outcome(self, transcript: Transcript, exit_code: int | None, assignment: Assignment) -> Outcome:
        """Return the outcome of a finished process. `exit_code` is None if the process had to be terminated."""
        if transcript.failure:
            return Outcome(None, transcript.failure, transcript.detail, resets_at=transcript.resets_at)
        if exit_code or not transcript.is_complete:
            return build_crash_outcome(transcript, exit_code)
        return parse_agent_report(transcript.last_message, assignment.role)

    def _resolve_token(self) -> str | None:
        if not self.account.has_token:
            return None
        if not self.context:
            return environment(self.host, "")[self.account.token_env or ""].strip()
        return secret(self.host, self.context, self.account._asdict())


def build_crash_outcome(transcript: Transcript, exit_code: int | None) -> Outcome:
    """Return a `crash` outcome that quotes the last lines of stderr."""
    cause = f"The agent exited with {exit_code}." if exit_code else "The agent exited before the end of its turn."
    return Outcome(None, "crash", " ".join([cause, *transcript.stderr_lines]))


def build_mcp_config(assignment: Assignment) -> str:
    """Return the assignment's MCP server, if any, as JSON in the common `mcpServers` format."""
    argv = assignment.mcp
    return json.dumps({"mcpServers": {MCP_SERVER: {"command": argv[0], "args": argv[1:]}} if argv else {}})


class _Turn:
    """One call of `Agent.work`.

    A nudge terminates the process and resumes the conversation in a new one, so it also reaches an agent that hangs.
    """

    def __init__(
        self, agent: Agent, assignment: Assignment, token: str | None, emit: Callable[[AgentEvent], None]
    ) -> None:
        self._agent = agent
        self._assignment = assignment
        self._token = token
        self._emit = emit
        is_valid_id = CONVERSATION_ID_PATTERN.fullmatch(assignment.conversation or "")
        self._conversation = assignment.conversation if is_valid_id else None
        self._usage = Usage()
        self._nudges: list[str] = []
        self._process_scope = trio.CancelScope()

    async def run(self, nudges: AsyncIterable[str] | None) -> Outcome:
        """Return the turn's outcome, with the usage of all its processes."""
        outcome = Outcome(None, "timeout", f"The agent did not finish within {self._assignment.timeout:g} s.")
        try:
            with trio.move_on_after(self._assignment.timeout):
                async with trio.open_nursery() as nursery:
                    if nudges is not None:
                        nursery.start_soon(self._receive_nudges, nudges)
                    outcome = await self._run_until_finished()
                    nursery.cancel_scope.cancel()
        except BaseExceptionGroup as group:
            raise unwrap_exception_group(group) from None
        return outcome._replace(conversation=self._conversation, usage=self._usage)

    async def _receive_nudges(self, nudges: AsyncIterable[str]) -> None:
        async for nudge in nudges:
            self._nudges.append(nudge)
            self._process_scope.cancel()

    async def _run_until_finished(self) -> Outcome:
        """Restart the program after each nudge, and after it fails to resume the conversation."""
        delivered_nudge_count = 0
        is_prompt_delivered = False
        count_deltas = partial(update_conversation_totals, self._agent.host)
        while True:
            conversation = self._conversation
            if conversation and is_prompt_delivered:
                prompt_parts = self._nudges[delivered_nudge_count:]
            else:
                prompt_parts = [self._assignment.prompt, *self._nudges]
            sent_nudge_count = len(self._nudges)
            assignment = self._assignment._replace(prompt="\n\n".join(prompt_parts), conversation=conversation)
            transcript = self._agent.transcript(self._agent.account, self._token, self._emit, assignment, count_deltas)
            with trio.CancelScope() as self._process_scope:
                outcome = await self._run_process(assignment, transcript)
                is_conversation_lost = conversation and outcome.failure == "crash" and not transcript.has_output
                if not is_conversation_lost:
                    return outcome
                self._conversation = None
            if transcript.has_output:
                delivered_nudge_count = sent_nudge_count
                is_prompt_delivered = True

    async def _run_process(self, assignment: Assignment, transcript: Transcript) -> Outcome:
        agent = self._agent
        account = agent.account
        workplace = assignment.workplace
        if refusal := agent.refusal(assignment):
            return Outcome(None, "crash", refusal)
        start = agent.start(assignment, self._token)
        context_env = environment(agent.host, agent.context)
        env = {name: value for name, value in context_env.items() if name in _PROXY_VARIABLES}
        env |= {"AB_ROLE": assignment.role, "AB_BEAD": assignment.bead, **start.env}
        uses_login = self._token is None or agent.login_file is None
        launch = workplace.launch(
            [find_program(agent.host, account) or account.program, *start.args],
            env=env,
            writable=[private_folder(account.login_directory)] if uses_login else [],
            readable=account.read_only_mounts,
        )
        try:
            for relative_path, text in start.files.items():
                write_home_file(workplace.home, relative_path, text)
            if agent.login_file and agent.links_login:
                link_login(workplace.home, agent.login_file, agent.get_login_path(account) if uses_login else None)
            exit_code = await run_agent_process(launch, start.stdin, transcript)
            return agent.build_outcome(transcript, exit_code, assignment)
        except OSError as error:
            return Outcome(None, "crash", f"The agent could not be started: {error}")
        finally:
            self._conversation = transcript.conversation or self._conversation
            transcript.poll_session_files()
            self._usage = add_usage(self._usage, transcript.usage)
