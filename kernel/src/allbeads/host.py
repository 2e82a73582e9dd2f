"""The `Host`, which use cases take as their first argument."""

import os
import sys
from collections.abc import Mapping
from functools import cached_property

from allbeads.config.settings import Settings, load_settings
from allbeads.errors import NotFoundError, UsageError, suggest_spelling
from allbeads.files import Paths, read_text
from allbeads.model import Context
from allbeads.plugins.entries import Installation, installed_entries
from allbeads.plugins.manager import Plugins
from allbeads.plugins.switches import read_switches
from allbeads.screen import Screen


class Host:
    """The environment, config, plugins and output of one invocation.

    The config is read once, so a long-lived process must call `derive` for each request, or `reload`. The arguments
    default to the process's environment, working directory and standard streams.
    """

    def __init__(self, env: Mapping[str, str] | None = None, cwd: str | None = None, screen: Screen | None = None):
        self.env: Mapping[str, str] = dict(os.environ if env is None else env)
        self.cwd = cwd or os.getcwd()
        self.screen = screen or Screen()
        self.paths = Paths.from_environment(self.env)
        self.confined_to = self.env.get("AB_CONTEXT") or None
        """The value of AB_CONTEXT: the only context that this host may see or name."""

    @cached_property
    def installation(self) -> Installation:
        """The set of installed distributions."""
        return Installation(self.paths.cache)

    @cached_property
    def plugins(self) -> Plugins:
        """The installed plugins, which are imported on demand."""
        entries = installed_entries(self.installation)
        return Plugins(entries, read_switches(self, entries), self.screen.warn)

    @cached_property
    def settings(self) -> Settings:
        """The whole config, regardless of AB_CONTEXT. Use `contexts` for anything that is shown to the caller."""
        return load_settings(self)

    @property
    def setting_overrides(self) -> dict[str, str]:
        """The variables that override the config file, such as AB_STORAGE__BD_TIMEOUT. `[plugins]` has none."""
        names = [name for name in self.env if name.startswith("AB_") and "__" in name]
        return {name: self.env[name] for name in names if not name.upper().startswith("AB_PLUGINS__")}

    def reload(self) -> None:
        """Discard `settings`, so that the next access reads the config again."""
        self.__dict__.pop("settings", None)

    def derive(
        self,
        *,
        env: Mapping[str, str] = frozendict(),
        cwd: str | None = None,
        screen: Screen | None = None,
        reuse_settings: bool = False,
    ) -> Host:
        """Return a new host for another thread, request or directory. `env` is added to this host's environment.

        The new host reads the config again, unless `reuse_settings` is true.
        """
        derived = Host({**self.env, **env}, cwd or self.cwd, screen or self.screen)
        if reuse_settings:
            derived.settings = self.settings
        return derived

    def for_context(self, name: str, *, screen: Screen | None = None, reuse_settings: bool = False) -> Host:
        """Return a new host that sees only the context `name`, as if `AB_CONTEXT` were set.

        Raises:
            NotFoundError: This host cannot see that context. A confined host therefore never reaches another one.
        """
        return self.derive(env={"AB_CONTEXT": self.context(name).name}, screen=screen, reuse_settings=reuse_settings)

    def read_input(self, path: str, limit: int) -> str:
        """Return the text of a file, or of stdin if `path` is "-", with LF line endings and no trailing newline.

        Text of more than `limit` characters may be truncated, so the caller must check the length.
        """
        if path != "-":
            text = read_text(self.paths.expand(path, self.cwd))
        else:
            try:
                text = sys.stdin.buffer.read(4 * limit).decode("utf-8-sig")
            except UnicodeDecodeError:
                raise UsageError("Standard input is not UTF-8 text, or is far too long.", "Pass plain text.") from None
        return text.replace("\r\n", "\n").rstrip("\n")

    @property
    def contexts(self) -> dict[str, Context]:
        """The contexts that this host may see, by name. Raises NotFoundError if AB_CONTEXT names no context."""
        all_contexts = self.settings.contexts
        if self.confined_to is None:
            return all_contexts
        visible = {name: context for name, context in all_contexts.items() if name.lower() == self.confined_to.lower()}
        if not visible:
            raise NotFoundError(
                f"AB_CONTEXT is `{self.confined_to}`, but there is no such context.",
                "Unset AB_CONTEXT, or set it to a name from `ab context list`.",
            )
        return visible

    def context(self, name: str) -> Context:
        """Return the visible context `name`, matched case-insensitively. Raise NotFoundError if there is none."""
        for context in self.contexts.values():
            if context.name.lower() == name.lower():
                return context
        hint = suggest_spelling(name, self.contexts) or "`ab context list` shows the contexts."
        raise NotFoundError(f"There is no context `{name}`.", hint)
