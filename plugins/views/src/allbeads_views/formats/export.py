"""Export of a picture: the choice of its context, its format and its output file."""

import os
from collections.abc import Sequence

from allbeads.errors import PluginError, UsageError, suggest_spelling
from allbeads.files import replace_file
from allbeads.hooks import GROUPS, Hooks
from allbeads.host import Host
from allbeads.protocols.views import Picture, View
from allbeads_federation.api import Fleet, ask


def infer_export_contexts(host: Host, ref: str | None, rig: str | None) -> Sequence[str]:
    """Return at most one context: the only one with rigs, or else that of `rig`, of `ref` or of the working directory.

    Raises:
        UsageError: There are several contexts, and nothing selects one.
    """
    fleet = Fleet(host)
    names = sorted({visible_rig.context for visible_rig in fleet.visible_rigs})
    if len(names) < 2:
        return names
    if rig is not None:
        return [fleet.resolve_rig(rig).context]
    default_rig = ask(host, lambda graph: graph.get_rig(graph.resolve_ref(ref))) if ref else fleet.current_rig
    if default_rig:
        return [default_rig.context]
    raise UsageError(
        f"An exported graph shows one context by default, and there are {len(names)}.",
        f"Choose with `--context {names[0]}`, or name several with `--context {','.join(names)}`.",
    )


def get_view_by_name(host: Host, name: str) -> View:
    """Return the format called `name`, loading only its entry point."""
    entries = host.plugins.list_entries(GROUPS["ab_views"])
    for entry in entries:
        if entry.name == name.lower():
            for view in host.plugins.call_entry(Hooks.ab_views, entry, host=host):
                if view.name == entry.name:
                    return view
    names = sorted(entry.name for entry in entries)
    hint = suggest_spelling(name, names) or f"Choose from: {', '.join(names)}."
    raise UsageError(f"There is no format `{name}`.", hint)


def get_view_for_path(host: Host, path: str) -> View:
    """Return the format that the suffix of `path` selects."""
    views = host.plugins.collect(Hooks.ab_views, host=host)
    for view in views:
        if path.lower().endswith(tuple(view.suffixes)):
            return view
    suffixes = ", ".join(sorted(suffix for view in views for suffix in view.suffixes[:1]))
    raise UsageError(f"The suffix of {path} matches no format.", f"Use one of {suffixes}, or add --format.")


def resolve_output_path(host: Host, argument: str) -> str:
    """Return the absolute path for `--out`, which must name a regular or new file in an existing directory."""
    path = host.paths.expand(argument, host.cwd)
    if os.path.exists(path) and not os.path.isfile(path):
        raise UsageError(f"{path} is not a regular file.", "Name a file, or use --format alone for standard output.")
    directory = os.path.dirname(path)
    if not os.path.isdir(directory):
        raise UsageError(f"There is no directory {directory}.", "Create it, or choose another path.")
    return path


def render_view(view: View, picture: Picture) -> str:
    """Render `picture`, reporting any exception from the format as a `PluginError`."""
    try:
        return view.render(picture)
    except Exception as error:
        message = f"The format `{view.name}` failed: {type(error).__name__}: {error}"
        raise PluginError(message, "`ab plugins list` shows which distribution it comes from.") from error


def write_picture(view: View, picture: Picture, path: str) -> None:
    """Render `picture`, and replace the file at `path` atomically."""
    replace_file(path, render_view(view, picture).encode(), mode=0o666)
