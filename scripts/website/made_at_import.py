"""Tells mkdocstrings, which reads source, of the signatures and docstrings that code makes."""

import inspect
import pkgutil

import griffe

from website.reference import MODULES, members


def function(name, signature):
    kinds = dict(zip(sorted(type(inspect.Parameter.VAR_KEYWORD)), griffe.ParameterKind))
    parameters = [
        griffe.Parameter(
            p.name, kind=kinds[p.kind], default=None if p.default is p.empty else repr(p.default)
        )
        for p in signature.parameters.values()
    ]
    return griffe.Function(name, parameters=griffe.Parameters(*parameters))


def definition(module, name):
    """The `def` or `class` statement behind a name, if there is one."""
    try:
        found = module[name].final_target if module[name].is_alias else module[name]
    except (KeyError, griffe.AliasResolutionError):
        return None
    return None if found.is_attribute else found


def complete(module, name, member):
    read, text = definition(module, name), member.__doc__
    if read is None:  # A function that is bound, renamed or made by another.
        read = function(name, inspect.signature(member))
        module.members.pop(name, None)
        module.set_member(name, read)
    elif "_signature" in vars(member):  # A layer that only holds the settings of a function.
        read.set_member("__init__", function("__init__", member._signature))
        text = text.removeprefix(f"{member.__name__}{member._signature}\n\n")
    read.docstring = read.docstring or griffe.Docstring(text, parent=read)
    fields = getattr(member, "__dataclass_fields__", getattr(member, "_fields", ()))
    for kind in [read, *read.mro()] if read.is_class else []:
        # Methods, properties and fields are all listed, but other attributes only if described.
        for each in list(kind.members.values()):
            is_listed = "property" in each.labels or each.name in fields or each.docstring
            if each.is_attribute and not is_listed:
                del kind.members[each.name]


class MadeAtImport(griffe.Extension):
    def on_package(self, *, pkg, **_):
        for module in map(pkgutil.resolve_name, MODULES):
            for name, member in members(module).items():
                if not member.__module__.startswith("scipy."):
                    complete(pkg.modules_collection[module.__name__], name, member)
