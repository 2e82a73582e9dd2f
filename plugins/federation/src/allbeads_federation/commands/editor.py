"""Editing one text field of a bead in the user's editor, for `ab edit`."""

import os
import shlex
import subprocess
from tempfile import mkstemp

from allbeads.errors import AbError, UsageError
from allbeads.files import private_folder
from allbeads.host import Host
from allbeads.identity import environment
from allbeads.protocols.writing import Change
from allbeads.records import FederatedBeadRecord
from allbeads_federation.edits.beads import update_bead
from allbeads_federation.edits.fields import MAX_TEXT_BYTES
from allbeads_federation.edits.writers import Caller
from allbeads_federation.queries.detail import get_bead

_STDERR_DESCRIPTOR = 2


def edit_field(host: Host, ref: str, field: str, caller: Caller) -> FederatedBeadRecord:
    """Open `field` in an editor, and save it unless it changed concurrently. After an error, the draft is kept."""
    editor = host.env.get("VISUAL") or host.env.get("EDITOR") or ("vi" if host.screen.can_prompt else None)
    if editor is None:
        raise UsageError("`ab edit` needs a terminal, or a program in EDITOR.", "Use `ab update` instead.")
    bead: FederatedBeadRecord = get_bead(host, ref, context=caller.context, rig=caller.rig)
    old_text = str(bead.get(field) or "")
    descriptor, draft_path = mkstemp(".md", f"{field}-", private_folder(os.path.join(host.paths.state, "drafts")))
    with open(descriptor, "w", encoding="utf-8") as file:
        file.write(old_text + "\n")
    try:
        _run_editor(host, editor, draft_path, bead["context"])
        new_text = host.read_input(draft_path, MAX_TEXT_BYTES)
        if new_text != old_text.replace("\r\n", "\n").rstrip("\n"):
            bead = update_bead(host, bead["uri"], Change({field: new_text}, expected={field: old_text}), caller)
    except AbError as error:
        error.hint += f" Your text is kept in {draft_path}."
        raise
    os.unlink(draft_path)
    return bead


def _run_editor(host: Host, editor: str, path: str, context: str) -> None:
    # The kernel's runner captures output and detaches from the terminal, which an editor needs.
    # As for git, EDITOR is a shell command. Without a terminal, stdout is reserved for the command's result.
    exit_code = subprocess.call(
        f"{editor} {shlex.quote(path)}",
        shell=True,
        env=environment(host, context),
        stdin=None if host.screen.can_prompt else subprocess.DEVNULL,
        stdout=None if host.screen.can_prompt else _STDERR_DESCRIPTOR,
    )
    if exit_code:
        raise AbError(f"The editor exited with code {exit_code}, so nothing was changed.", "Check EDITOR.")
