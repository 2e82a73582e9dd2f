"""Calls a hook through pluggy so that one failing implementation does not affect the others.

pluggy abandons a call at the first exception. Each implementation is therefore registered behind a proxy that has the
same signature and options and records the exception. Ordering, wrapping and `firstresult` remain pluggy's.
"""

from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from contextvars import ContextVar
from functools import wraps
from types import FunctionType, MethodType, ModuleType
from typing import Any

from pluggy import HookCaller, HookImpl, HookimplOpts, HookspecOpts, PluginManager

from allbeads.errors import AbError, PluginError
from allbeads.hooks import GROUPS, Hooks, hookimpl
from allbeads.plugins.entries import Entry
lazy from allbeads.plugins.failures import build_failure_error

type Failures = dict[Entry, PluginError]
type _Wrapper = Generator[None, Any, Any]

_current_failures: ContextVar[Failures] = ContextVar("plugin_failures")


class HookRegistry(PluginManager):
    """Inspects as few attributes as possible, since pluggy's inspection is a measurable part of start-up."""

    def add_hookspec(self, name: str) -> None:
        """Add one hook's specification, and validate the implementations that are already registered."""
        self.add_hookspecs(_build_namespace(name, getattr(Hooks, name)))

    def parse_hookimpl_opts(self, plugin: object, name: str) -> HookimplOpts | None:
        """Skip a module's attributes that cannot be marked functions, without resolving its lazy imports."""
        if isinstance(plugin, ModuleType):
            value = vars(plugin).get(name)
            # A marker sets an attribute on the function, so a function without attributes is unmarked.
            if not isinstance(value, FunctionType | MethodType) or not vars(value):
                return None
        return super().parse_hookimpl_opts(plugin, name)

    def parse_hookspec_opts(self, module_or_class: Any, name: str) -> HookspecOpts | None:
        """Skip the attributes that are not hooks."""
        return super().parse_hookspec_opts(module_or_class, name) if name in GROUPS else None


class IsolatedHook:
    """One hook with a fixed set of implementations. Thread-safe and reentrant."""

    def __init__(
        self,
        name: str,
        implementations: Sequence[tuple[Entry, HookImpl]],
        excluded_names: Mapping[str, Collection[str]],
    ) -> None:
        """`excluded_names` maps an entry point's target to the names of the objects to drop from its result."""
        self._name = name
        self._excluded_names = excluded_names
        self.implementing_entries = {entry for entry, implementation in implementations if not implementation.wrapper}
        """The entry points that have an implementation other than a wrapper."""
        manager = HookRegistry("allbeads")
        manager.add_hookspec(name)
        self._caller: HookCaller = getattr(manager.hook, name)
        self._is_first_result = bool(self._caller.spec and self._caller.spec.opts["firstresult"])
        # pluggy calls the last registered implementation first.
        for index, (entry, implementation) in enumerate(reversed(implementations)):
            isolate = self._isolate_wrapper if implementation.wrapper else self._isolate_function
            proxy = wraps(implementation.function)(isolate(entry, implementation.function))
            hookimpl(
                proxy, wrapper=implementation.wrapper, tryfirst=implementation.tryfirst, trylast=implementation.trylast
            )
            manager.register(_build_namespace(name, proxy), str(index))

    def call(self, arguments: Mapping[str, Any]) -> tuple[Any, Failures]:
        """Return pluggy's result, and the error of each entry point that failed."""
        failures: Failures = {}
        token = _current_failures.set(failures)
        try:
            return self._caller(**arguments), failures
        finally:
            _current_failures.reset(token)

    def _isolate_function(self, entry: Entry, function: Callable[..., Any]) -> Callable[..., Any]:
        def call_function(*args: Any, **kwargs: Any) -> Any:
            try:
                result = function(*args, **kwargs)
                if result is None or self._is_first_result:
                    return result
                excluded = self._excluded_names.get(entry.target, ())
                return [item for item in self._validate_items(result) if item.name not in excluded]
            except (Exception, SystemExit) as error:
                # The plugin that accepts a request also reports its expected errors, such as an unreadable store.
                if self._is_first_result and isinstance(error, AbError | OSError):
                    raise
                _record_failure(entry, error)
                return None

        return call_function

    def _isolate_wrapper(self, entry: Entry, function: Callable[..., Any]) -> Callable[..., Any]:
        """If the wrapper fails, before or after its `yield`, the inner outcome passes through unchanged."""

        def call_wrapper(*args: Any, **kwargs: Any) -> _Wrapper:
            try:
                wrapper = _start_wrapper(function(*args, **kwargs))
            except (Exception, SystemExit) as error:
                _record_failure(entry, error)
                wrapper = None
            if wrapper is None:
                return (yield)
            result, inner_error = None, None
            try:
                result = yield
            except BaseException as error:
                inner_error = error
            try:
                return self._finish_wrapper(wrapper, result, inner_error)
            except (Exception, SystemExit) as error:
                if error is not inner_error:
                    _record_failure(entry, error)
            if inner_error is not None:
                raise inner_error
            return result

        return call_wrapper

    def _finish_wrapper(self, wrapper: _Wrapper, result: Any, inner_error: BaseException | None) -> Any:
        try:
            if inner_error is not None:
                wrapper.throw(inner_error)
            else:
                # A copy, since the wrapper may modify the lists and then fail.
                wrapper.send(result if self._is_first_result else [list(items) for items in result])
        except StopIteration as stop:
            if self._is_first_result:
                return stop.value
            if not isinstance(stop.value, list) or not all(isinstance(items, list) for items in stop.value):
                message = f"a wrapper of {self._name} must return a list of lists, but gave {stop.value!r:.60}"
                raise TypeError(message) from None
            return [self._validate_items(items) for items in stop.value]
        wrapper.close()
        raise RuntimeError("the wrapper yielded more than once")

    def _validate_items(self, result: Any) -> list[Any]:
        """Every object that a hook returns has a `name`. Unchecked, a wrong result would fail far from its cause."""
        items = list(result)
        for item in items:
            if not hasattr(item, "name"):
                raise TypeError(f"{self._name} must return a list of objects that have a name, but gave {item!r:.60}")
        return items


def _start_wrapper(wrapper: _Wrapper) -> _Wrapper:
    try:
        next(wrapper)
    except StopIteration:
        raise RuntimeError("the wrapper did not yield") from None
    return wrapper


def _record_failure(entry: Entry, error: BaseException) -> None:
    _current_failures.get().setdefault(entry, build_failure_error(entry, error))


def _build_namespace(name: str, function: Callable[..., Any]) -> ModuleType:
    namespace = ModuleType(name)
    setattr(namespace, name, function)
    return namespace
