"""The errors that name a plugin which cannot be used."""

from allbeads.errors import PluginError
from allbeads.hooks import API_VERSION, GROUPS
from allbeads.plugins.entries import Entry
from allbeads.plugins.switches import GUARDS


def build_failure_error(entry: Entry, cause: BaseException) -> PluginError:
    """Return the error for an entry point that raised `cause`."""
    error = PluginError(
        f"The plugin `{entry.name}` of {entry.distribution} {entry.version} failed: {type(cause).__name__}: {cause}",
        f"Reinstall or uninstall {entry.distribution}, or run `ab plugins disable {entry.plugin}`.",
    )
    error.__cause__ = cause
    return error


def build_disabled_error(entry: Entry, cause: str) -> PluginError:
    """Return the error for using a disabled entry point. `cause` is the responsible name in `plugins.disabled`."""
    state = "is disabled" if cause == entry.plugin else f"needs the disabled plugin `{cause}`"
    if entry.group in GUARDS:
        return PluginError(
            f"The plugin `{entry.plugin}` {state}, and work can't go on without its "
            f"{GUARDS[entry.group]} `{entry.name}`.",
            f"Run `ab plugins enable {cause}`, or `ab plugins disable {entry.plugin} --waive-guards`.",
        )
    hint = f"Run `ab plugins enable {cause}`."
    if cause != entry.plugin and cause in (entry.component, entry.name):
        return PluginError(f"`{entry.component}` is disabled.", hint)
    subject = f"ab {entry.name.replace('.', ' ')}" if entry.group == GROUPS["ab_commands"] else entry.name
    return PluginError(f"`{subject}` is part of the plugin `{entry.plugin}`, which {state}.", hint)


def build_api_version_error(entry: Entry) -> PluginError:
    """Return the error for an entry point that does not support `API_VERSION`."""
    return PluginError(
        f"{entry.distribution} {entry.version} was built for plugin API {entry.api.replace(' ', ' and ')}, "
        f"but this AllBeads has API {API_VERSION}.",
        f"Install a version of {entry.distribution} for API {API_VERSION}, or uninstall it.",
    )
