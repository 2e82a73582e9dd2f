"""Execution of a project's own command as a gate."""

import os
import re
from collections.abc import Sequence

from allbeads.async_process import stream_output
from allbeads.errors import AbError
from allbeads.host import Host
from allbeads.paths import is_within
from allbeads.protocols.gates import Verdict
from allbeads.protocols.sandboxes import Workplace
from allbeads_gates.privacy import redact_secrets

DEFAULT_TIMEOUT = 1800.0
MAX_OUTPUT_BYTES = 1 << 30

_MAX_EVIDENCE_LENGTH = 8000
_TAIL_BYTES = 8 * _MAX_EVIDENCE_LENGTH
"""Larger than the evidence, so that a secret which spans the start of the evidence is still detected."""
_SANDBOX_ERROR_PATTERN = re.compile(r"(?:bwrap|ab-sandbox): .*")
"""The entire output when a sandbox cannot start the program."""
_CONTROL_SEQUENCE_PATTERN = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class _OutputTail:
    """The last `_TAIL_BYTES` of a command's output."""

    def __init__(self) -> None:
        self._data = b""
        self.total_bytes = 0

    def append_chunk(self, chunk: bytes) -> None:
        self._data = (self._data + chunk)[-_TAIL_BYTES:]
        self.total_bytes += len(chunk)

    def format_evidence(self, host: Host) -> str:
        """Return the end of the output, without control sequences or secrets."""
        text = re.sub(r"\r\n?", "\n", self._data.decode(errors="replace"))
        text = _CONTROL_SEQUENCE_PATTERN.sub("", text)
        is_truncated = self.total_bytes > _TAIL_BYTES
        if is_truncated:  # the partial first line may hold the undetectable end of a secret
            text = text.partition("\n")[2] or text[_MAX_EVIDENCE_LENGTH:]
        if text:
            text = redact_secrets(host, text).strip()
        if is_truncated or len(text) > _MAX_EVIDENCE_LENGTH:
            return "(earlier output left out)\n" + text[-_MAX_EVIDENCE_LENGTH:]
        return text


async def run_gate_command(
    host: Host, workplace: Workplace, argv: Sequence[str], cwd: str = ".", *, timeout: float = DEFAULT_TIMEOUT
) -> Verdict:
    """Run `argv` in the sandbox, in `cwd` relative to the worktree.

    The gate passes if the exit code is 0, and the evidence is the end of the output. If the command cannot be started,
    the verdict is `cannot-run`.
    """
    worktree = os.path.realpath(workplace.worktree)
    directory = os.path.realpath(os.path.join(worktree, cwd))
    if not os.path.isdir(directory) or not is_within(directory, worktree):
        return Verdict("cannot-run", f"`{cwd}` is not a directory in the worktree.")
    if not argv:
        return Verdict("cannot-run", "The command is empty.")
    tail = _OutputTail()
    try:
        launch = workplace.launch(argv, cwd=cwd)
        exit_code = await stream_output(
            launch.argv,
            env=launch.env,
            cwd=launch.cwd,
            timeout=timeout,
            max_bytes=MAX_OUTPUT_BYTES,
            on_output=tail.append_chunk,
        )
    except AbError as error:
        return Verdict("cannot-run", f"{error.message} {error.hint}".strip())
    except (OSError, ValueError) as error:
        return Verdict("cannot-run", f"{argv[0]} could not be started: {error}")
    output = tail.format_evidence(host)
    if exit_code == 0:
        return Verdict("passed", output)
    if tail.total_bytes > MAX_OUTPUT_BYTES:
        outcome = f"was stopped after {MAX_OUTPUT_BYTES >> 20} MiB of output"
    elif exit_code is None:
        outcome = f"was stopped after {timeout:g} s"
    elif _SANDBOX_ERROR_PATTERN.fullmatch(output):
        return Verdict("cannot-run", f"{argv[0]} could not be started: {output}")
    elif exit_code > 0:
        outcome = f"exited with {exit_code}"
    else:
        outcome = f"was ended by signal {-exit_code}"
    return Verdict("failed", f"{output}\n{argv[0]} {outcome}.".lstrip())
