"""Resolves a plugin's `lazy` imports, which would otherwise fail only on first use."""

import ast
import re
import sys
from collections.abc import Collection, Iterator
from contextlib import redirect_stdout
from functools import cache
from importlib import import_module
from importlib.util import resolve_name
from inspect import getsourcefile
from pathlib import Path
from types import ModuleType
from typing import NamedTuple


class _Import(NamedTuple):
    module: str
    """Starts with dots if the import is relative."""
    attribute: str | None
    line: int
    is_lazy: bool


class LazyImportChecker:
    """Follows the top-level imports of one plugin's modules, and visits each module once."""

    def __init__(
        self, packages: Collection[str], optional_requirements: Collection[str], disabled_packages: Collection[str]
    ) -> None:
        """Imports are followed only within `packages`. Nothing in `disabled_packages` is imported."""
        self._packages = packages
        self._optional_requirements = optional_requirements
        self._disabled_packages = disabled_packages
        self._visited: set[str] = set()
        self._targets: set[str] = set()

    def list_source_files(self) -> list[str]:
        """Return the files of the modules that were visited or imported so far, on which the result depends."""
        modules = (sys.modules.get(name) for name in self._visited | self._targets)
        return sorted({path for module in modules if (path := getattr(module, "__file__", None))})

    def find_errors(self, module_name: str) -> list[ImportError]:
        """Return an error for each broken lazy import that is reachable from the imported module `module_name`."""
        with redirect_stdout(sys.stderr):  # a plugin's print must not corrupt --json output
            return list(self._visit_module(module_name))

    def _visit_module(self, name: str) -> Iterator[ImportError]:
        if name in self._visited or name.partition(".")[0] not in self._packages or name not in sys.modules:
            return
        self._visited.add(name)
        yield from self._visit_module(name.rpartition(".")[0])
        module = sys.modules[name]
        for statement in _list_imports(module):
            target = statement.module
            try:
                target = resolve_name(target, module.__spec__.parent if module.__spec__ else None)
                if target.partition(".")[0] in self._disabled_packages:
                    continue
                self._targets.update((target, f"{target}.{statement.attribute}"))
                if statement.is_lazy:
                    _resolve_import(target, statement.attribute)
            except (Exception, SystemExit) as error:
                if not self._is_optional(error):
                    location = f"the lazy import of {target} in {name}, line {statement.line}"
                    yield ImportError(f"{location}, raised {type(error).__name__}: {error}")
                continue
            yield from self._visit_module(target)
            if statement.attribute:
                yield from self._visit_module(f"{target}.{statement.attribute}")

    def _is_optional(self, error: BaseException) -> bool:
        """Whether `error` reports a missing top-level module that an optional requirement is named after."""
        if not isinstance(error, ModuleNotFoundError) or not error.name or "." in error.name:
            return False
        pattern = f"(py|python-)?{re.escape(error.name.lower().replace('_', '-'))}(-py|-python)?"
        return any(re.fullmatch(pattern, requirement) for requirement in self._optional_requirements)


def _resolve_import(module_name: str, attribute: str | None) -> None:
    module = import_module(module_name)
    if attribute is None:
        return
    __import__(module_name, fromlist=[attribute])  # imports `attribute` if it is a submodule
    if not hasattr(module, attribute):
        raise ImportError(f"cannot import name {attribute!r} from {module_name!r}")


def _list_imports(module: ModuleType) -> tuple[_Import, ...]:
    """A namespace package, an extension module or a module inside an archive has no source file to read."""
    path = getsourcefile(module) if getattr(module, "__file__", None) else None
    return _parse_imports(Path(path).read_bytes()) if path and Path(path).is_file() else ()


@cache
def _parse_imports(source: bytes) -> tuple[_Import, ...]:
    imports: list[_Import] = []
    for node in ast.parse(source).body:
        if isinstance(node, ast.Import):
            imports += [_Import(alias.name, None, node.lineno, bool(node.is_lazy)) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            imports += [_Import(module, alias.name, node.lineno, bool(node.is_lazy)) for alias in node.names]
    return tuple(imports)
