"""Gives a task its own copy of the project's modules, as its own process once did.

Otherwise the tasks in a worker would share every global and class attribute.
"""

import builtins
import sys
import sysconfig
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.machinery import SourceFileLoader
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any

_NEVER = "__main__", "twisted", "txstorm"  # Their checkout may be within the project.
_IDENTITY = "__file__", "__loader__", "__package__", "__path__", "__spec__"


class _InUse(threading.local):
    copies: "ModuleCopies | None" = None


in_use = _InUse()
"""The copies that belong to the task that this thread is running."""


class ModuleCopies:
    """The copies import each other. Whatever is outside `root`, or installed there, is shared."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._modules: dict[str, Any] = {}
        self._builtins = {**vars(builtins), "__import__": self._import}
        self._lock = threading.RLock()

    def load(self, name: str) -> Any:
        """This task's version of a module that has been imported."""
        with self._lock:
            if name not in self._modules:
                if (package := name.rpartition(".")[0]) in sys.modules:
                    self.load(package)
                if name not in self._modules:  # Its package may have imported it.
                    self._copy(name)
            return self._modules[name]

    def _copy(self, name: str) -> None:
        original = sys.modules[name]
        is_ours = self._is_the_projects(name, original)
        module = self._modules[name] = ModuleType(name) if is_ours else original
        package, _, child = name.rpartition(".")
        if self._modules.get(package) is not sys.modules.get(package):
            setattr(self._modules[package], child, module)
        if is_ours:
            original.__class__ = _Original
            identity = {key: value for key, value in vars(original).items() if key in _IDENTITY}
            vars(module).update(identity, __builtins__=self._builtins)
            try:
                if module.__file__:
                    SourceFileLoader(name, module.__file__).exec_module(module)
            except BaseException:
                del self._modules[name]
                raise

    def _is_the_projects(self, name: str, module: object) -> bool:
        if type(module) not in (ModuleType, _Original) or name.partition(".")[0] in _NEVER:
            return False
        file = getattr(module, "__file__", None)
        places = [file] if file else getattr(module, "__path__", ())  # A namespace has no file.
        return (not file or file.endswith(".py")) and any(map(self._holds, map(Path, places)))

    def _holds(self, path: Path) -> bool:
        return (
            path.is_relative_to(self._root)
            and not path.is_relative_to(sysconfig.get_path("stdlib"))
            and {"site-packages", "dist-packages"}.isdisjoint(path.relative_to(self._root).parts)
        )

    def _import(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> Any:
        with _using(None):
            found = builtins.__import__(name, globals, locals, fromlist, level)
        name = resolve_name("." * level + name, (globals or {}).get("__package__"))
        module = self.load(name)
        if not fromlist:
            return self.load(name.partition(".")[0])
        if module is not found:
            for child in getattr(module, "__all__", ()) if "*" in fromlist else fromlist:
                if f"{name}.{child}" in sys.modules and not hasattr(module, child):
                    self.load(f"{name}.{child}")
        return module


@contextmanager
def _using(copies: ModuleCopies | None) -> Iterator[None]:
    before, in_use.copies = in_use.copies, copies
    try:
        yield
    finally:
        in_use.copies = before


class _Original(ModuleType):
    """pickle and importlib find modules in `sys.modules`. This leads them on to the task's copy."""

    def __getattribute__(self, name: str) -> Any:
        if in_use.copies is None or name.startswith("__"):
            return super().__getattribute__(name)
        return getattr(in_use.copies.load(self.__name__), name)

    def __setattr__(self, name: str, value: object) -> None:
        if in_use.copies is None or name.startswith("__") or isinstance(value, ModuleType):
            super().__setattr__(name, value)
        else:
            setattr(in_use.copies.load(self.__name__), name, value)
