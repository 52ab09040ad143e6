"""Finds and imports the module that a command line names as its topology.

A file runs as a script does, with its folder first on `sys.path`. But a file inside a package is
imported under its dotted name, as `package.module` is, so that relative imports work and the rest
of the package does not import a second copy of it.
"""

import os
import sys
from contextvars import ContextVar
from importlib import import_module
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec
from pathlib import Path
from traceback import walk_tb
from types import ModuleType
from typing import NamedTuple

from txstorm.errors import TopologyError
from txstorm.mistakes import closest
from txstorm.streamparse.project import INSTALL
from txstorm.tracebacks import format_user_error, is_ours

is_importing = ContextVar("importing a topology", default=False)
"""Whether a command or a worker is importing the user's modules."""


class TopologySource(NamedTuple):
    path: Path
    root: Path  # The entry of `sys.path` that leads to it.
    module: str | None  # Its dotted name, unless it runs as a script.
    class_name: str

    @property
    def packages(self) -> list[Path]:
        """Once it is imported: its top package, and those beside that which the import used."""
        if self.module is None:
            return []
        names = {self.module.partition(".")[0]}
        if not is_installed(self.root):
            names |= {name for name in list(sys.modules) if "." not in name}
        places = (Path(place).resolve() for name in names for place in _places_of(name))
        return sorted(place for place in places if place.parent == self.root)

    def as_script(self) -> "TopologySource":
        return self._replace(root=self.path.parent.resolve(), module=None)

    def add_to_path(self) -> None:
        sys.path.insert(0, str(self.root))
        if self.module and not is_installed(self.root):
            sys.path.append(str(self.path.parent.resolve()))  # Its neighbours import by bare name.

    def import_it(self) -> ModuleType:
        importing = is_importing.set(True)
        try:
            return import_module(self.module) if self.module else _run_script(self.path)
        except (Exception, SystemExit) as error:
            raise TopologyError(_explain_import(self.path, error)) from None
        finally:
            is_importing.reset(importing)


def is_installed(root: Path) -> bool:
    return root.name in ("site-packages", "dist-packages")


def find_source(name: str, folder: Path = Path()) -> TopologySource:
    """`name` is `FILE.py` or `package.module`, from `folder`. Either may end with `:Class`."""
    target, _, class_name = name.rpartition(":")
    if not (target and class_name.isidentifier()) or (folder / name).is_file():
        target, class_name = name, ""
    path = folder / target
    if path.is_file():
        return _in_its_package(TopologySource(path, path.parent.resolve(), None, class_name))
    if target.endswith(".py") or not all(map(str.isidentifier, target.split("."))):
        raise TopologyError(f"there is no topology file {path}")
    return _find_module(target, class_name, folder.resolve())


def _in_its_package(script: TopologySource) -> TopologySource:
    root, stem = script.root, script.path.stem
    if script.path.suffix != ".py" or "." in stem:
        return script
    parts = [] if stem == "__init__" else [stem]
    while root.name.isidentifier() and (root / "__init__.py").is_file():
        root, parts = root.parent, [root.name, *parts]
    if root == script.root:
        return script
    if parts[0] in sys.modules and _places_of(parts[0]) != [str(root / parts[0])]:
        return script  # The package's name is taken, as by the standard library.
    return script._replace(root=root, module=".".join(parts))


def _find_module(name: str, class_name: str, folder: Path) -> TopologySource:
    sys.path.insert(0, str(folder))  # As `python -m` does.
    try:
        spec = find_spec(name)  # This imports the packages that hold it.
    except (Exception, SystemExit) as error:
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        if not f"{name}.".startswith(f"{missing}."):
            raise TopologyError(_explain_import(name, error)) from None
        spec = None
    if spec is None:
        raise TopologyError(
            f"there is no topology file or module {name}: "
            "run this in the folder that holds its package, or install that package"
        )
    if not (spec.has_location and spec.origin):
        raise TopologyError(f"{name} has no file of its own: name the module that has the topology")
    path = Path(spec.origin)
    depth = name.count(".") + (spec.submodule_search_locations is not None)
    return TopologySource(path, path.parents[depth].resolve(), name, class_name)


def _places_of(name: str) -> list[str]:
    """An imported package's folders, or a module's file."""
    attributes = getattr(sys.modules.get(name), "__dict__", {})  # A lazy module must not wake.
    return [*filter(None, attributes.get("__path__") or [attributes.get("__file__")])]


def _run_script(path: Path) -> ModuleType:
    name = path.stem if path.stem not in sys.modules else f"{path.stem}_topology"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path.resolve())
    SourceFileLoader(name, module.__file__).exec_module(module)
    # As `import` does. At exit Python clears the last module first, before those that it uses.
    sys.modules[name] = sys.modules.pop(name, module)
    return module


def _explain_import(what: Path | str, error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name in ("streamparse", "pystorm"):
        return f"{what} uses streamparse, which needs an extra: {INSTALL}"
    frames = [(frame, line) for frame, line in walk_tb(error.__traceback__) if not is_ours(frame)]
    if isinstance(error, TopologyError) and frames:
        frame, line = frames[-1]
        return f"{os.path.relpath(frame.f_code.co_filename)}, line {line}: {error}"
    # Before 3.12, Python suggests a name only for an error that ends the program.
    if isinstance(error, AttributeError) and error.name and sys.version_info < (3, 12):
        public = [name for name in dir(error.obj) if not name.startswith("_")]
        if near := closest(error.name, public):
            error.add_note(f"Did you mean: {near!r}?")
    if isinstance(error, ImportError) and "no known parent package" in str(error):
        error.add_note(
            "Name it as package.module, or give its folder an __init__.py "
            "and a name that no other module has."
        )
    return f"{what} will not import:\n{format_user_error(error)}"
