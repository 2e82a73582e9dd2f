"""Describes `allbeads.protocols` as data, and resolves dotted names in the installed build."""

import annotationlib
import ast
import importlib
import inspect
import pkgutil
import typing

import allbeads.protocols


def get_declared_members(cls):
    """Return the names that `cls` itself defines, annotates or assigns to `self`."""
    annotations = annotationlib.get_annotations(cls, format=annotationlib.Format.STRING)
    return {*vars(cls), *annotations, *getattr(cls, "__static_attributes__", ())}


def resolve_name(name):
    """Return the object for `module`, `module:Name` or `module:Class.member`, or None for an instance attribute."""
    module_name, _, qualified_name = name.partition(":")
    module = importlib.import_module(module_name)
    if not qualified_name:
        return module
    attribute, _, member = qualified_name.partition(".")
    target = getattr(module, attribute)
    if not member:
        return target
    if not any(member in get_declared_members(cls) for cls in target.__mro__):
        raise AttributeError(f"{module_name}.{attribute} has no member {member!r}")
    return getattr(target, member, None)


def describe_parameters(target):
    """Return the parameters as in a signature: `name`, `name=` if it has a default, and `*name` if keyword-only."""
    parameters = inspect.signature(target, annotation_format=annotationlib.Format.STRING).parameters.values()
    return [
        ("*" if parameter.kind is parameter.KEYWORD_ONLY else "")
        + parameter.name
        + ("" if parameter.default is parameter.empty else "=")
        for parameter in parameters
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]


def list_defined_names(module):
    names = []
    for statement in ast.parse(inspect.getsource(module)).body:
        match statement:
            case (
                ast.ClassDef(name=name)
                | ast.FunctionDef(name=name)
                | ast.AnnAssign(target=ast.Name(id=name))
                | ast.Assign(targets=[ast.Name(id=name)])
                | ast.TypeAlias(name=ast.Name(id=name))
            ) if not name.startswith("_"):
                names.append(name)
    return names


def describe_object(target):
    """Return the parameters of a function or constructor, the values of a `Literal`, or an empty list."""
    if isinstance(target, typing.TypeAliasType):
        target = target.__value__
    if typing.get_origin(target) is typing.Literal:
        return list(typing.get_args(target))
    has_constructor = inspect.isclass(target) and not typing.is_protocol(target) and not issubclass(target, Exception)
    return describe_parameters(target) if inspect.isfunction(target) or has_constructor else []


def describe_protocols():
    """Map each public name and member in `allbeads.protocols` to its `describe_object` value."""
    names = []
    for module_info in pkgutil.iter_modules(allbeads.protocols.__path__, "allbeads.protocols."):
        module = importlib.import_module(module_info.name)
        for name in list_defined_names(module):
            names.append(f"{module.__name__}:{name}")
            if inspect.isclass(target := getattr(module, name)) and target.__module__ == module.__name__:
                members = sorted(member for member in get_declared_members(target) if not member.startswith("_"))
                names += [f"{module.__name__}:{name}.{member}" for member in members]
    return {name: describe_object(resolve_name(name)) for name in names}
