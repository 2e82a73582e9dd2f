"""Renders the results of `ab init` for a terminal."""

import re
from collections import defaultdict

from allbeads.screen import Column, Screen
from allbeads_federation.api import format_context_tag
from allbeads_setup.wizard.models import InitResult
lazy from allbeads_setup.wizard.clone import CloneResult


def render_init_result(screen: Screen, result: InitResult) -> None:
    """Print what the wizard added, omitting what the user already reviewed."""
    if "config" in result:
        screen.text(result["config"])
        screen.line()
    elif not result.get("reviewed"):
        rows = [[format_context_tag(rig["context"], rig["name"]), rig["path"]] for rig in result["rigs"]]
        screen.table([Column("Rig"), Column("Path", "wrap")], rows)
    if not result.get("reviewed"):
        render_skipped(screen, result)
    added = f"{len(result['contexts'])} context(s) and {len(result['rigs'])} rig(s)"
    if not result["changed"]:
        screen.line("There is nothing to add. `ab init --scan DIR` looks for repositories elsewhere.")
    elif result["written"]:
        screen.line(f"Wrote {result['path']}, adding {added}.")
        screen.line("Next, `ab doctor` checks the set-up, and `ab ready` shows what can start.")
    else:
        screen.line(f"This would add {added}. Nothing was written.")


def render_skipped(screen: Screen, result: InitResult) -> None:
    """Print the repositories that were not registered and the keys that were not imported."""
    for repository in result["skipped"]:
        screen.line(("Skipped ", "yellow"), f"{repository['path']}: {repository['reason']}.")
    if directories := result["without_store"]:
        subject = directories[0] if len(directories) == 1 else f"{directories[0]} and {len(directories) - 1} more"
        screen.line(f"No Beads store is in {subject}. `ab rig add PATH --init --context NAME` starts one.")
    if imported := result["imported"]:
        screen.line(f"From {imported['path']}, which stays as it is:")
        # Keys that differ only in a list index and have the same reason share one line.
        grouped_keys: dict[tuple[str, str], list[str]] = defaultdict(list)
        for entry in imported["not_carried"]:
            grouped_keys[re.sub(r"\[.*?\]", "[]", entry["key"]), entry["reason"]].append(entry["key"])
        for (pattern, reason), keys in grouped_keys.items():
            subject = keys[0] if len(keys) == 1 else f"{pattern} ({len(keys)} times)"
            screen.line(("  Not carried: ", "yellow"), f"{subject}: {reason}{'' if reason.endswith('?') else '.'}")
        for note in imported["notes"] or ([] if grouped_keys else ["Everything is carried."]):
            screen.line("  ", note)


def render_clone_result(screen: Screen, result: CloneResult) -> None:
    """Print the new rig, and the beads that the Janitor filed in it."""
    rig = result["rig"]
    tag = format_context_tag(rig["context"], rig["name"])
    if result["dry_run"]:
        screen.line(tag, f" would be {rig['path']}. Nothing was written.")
        return
    screen.line(tag, f" is {rig['path']}, and is {rig['trust']}.")
    if janitor_result := result["janitor"]:
        screen.line(f"The Janitor read {janitor_result['files']['read']:,} file(s). Nothing was committed.")
        for bead in janitor_result["beads"]:
            screen.line("  ", (bead["id"] or "-", "cyan"), f"  {bead['title']} ({bead['count']:,}, {bead['action']})")
