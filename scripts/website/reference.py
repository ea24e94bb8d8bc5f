"""A page for each public module, which mkdocstrings fills from the docstrings."""

import inspect
import pkgutil

import fgrad

MODULES = [
    "fgrad",
    "fgrad.tree",
    "fgrad.debug",
    "fgrad.random",
    "fgrad.nn",
    "fgrad.nn.init",
    "fgrad.nn.initializers",
    "fgrad.nn.utils",
    "fgrad.optim",
    "fgrad.optim.lr_scheduler",
    "fgrad.distributed",
    "fgrad.scipy.optimize",
    "fgrad.scipy.integrate",
]
# A search for a name should find its entry before the words that begin with it.
SEARCH_FIRST = "---\nsearch: {boost: 2}\n---"


def navigation():
    return [{name: f"api/{name}.md"} for name in MODULES]


def members(module):
    """The public functions and classes of a module, by name."""
    own = [name for name, x in vars(module).items() if inspect.getmodule(x) is module]
    names = getattr(module, "__all__", [name for name in own if not name.startswith("_")])
    found = {name: getattr(module, name) for name in sorted(names, key=str.lower)}
    return {name: member for name, member in found.items() if not inspect.ismodule(member)}


def shows_inherited(kind):
    """Inherited methods are shown unless the entry of a base class shows them."""
    listed = [member for name in MODULES for member in members(pkgutil.resolve_name(name)).values()]
    # Variable descends from Array, but gets its own methods from private classes in between.
    return not any(base in listed and base is not fgrad.Array for base in kind.__mro__[1:])


def page(name):
    module = pkgutil.resolve_name(name)
    sections, borrowed = {"Functions": [], "Classes": []}, []
    for each, member in members(module).items():
        if member.__module__.startswith("scipy."):
            borrowed.append(f"`{each}`")
        elif inspect.isclass(member):
            options = f"    options: {{inherited_members: {shows_inherited(member)}}}"
            sections["Classes"].append(f"::: {name}.{each}\n{options}")
        else:
            sections["Functions"].append(f"::: {name}.{each}")
    parts = [SEARCH_FIRST, f"# {name}", module.__doc__]
    if borrowed:
        parts.append(f"These are SciPy's own: {', '.join(borrowed)}.")
    for title, entries in sections.items():
        parts += [f"## {title}", *entries] if entries else []
    return "\n\n".join(parts)


def files():
    """The contents of each page, by its path in the site."""
    return {f"api/{name}.md": page(name) for name in MODULES}
