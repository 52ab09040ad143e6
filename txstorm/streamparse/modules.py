"""Gives a task its own copy of the project's modules, as its own process once did.

The worker imports the project once, to read the topology. Those modules are the originals: their
top level ran on another thread and in another folder, and every task would share their globals.
So each task runs the top level again, in modules whose `import` statements find each other.
Only the originals are in `sys.modules`, where they lead a task on to its copies.
"""

import atexit
import builtins
import signal
import sys
import sysconfig
import threading
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar, copy_context
from functools import partial
from importlib import import_module
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec, module_from_spec, resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any

# Their checkout may be within the project.
_NEVER = "__main__", "pystorm", "streamparse", "twisted", "txstorm"
_IDENTITY = "__file__", "__loader__", "__package__", "__path__", "__spec__"
_UNRUN = "__txstorm_unrun__"  # Marks an original that only tasks have imported.

in_use: ContextVar["ModuleCopies | None"] = ContextVar("module copies", default=None)
"""The copies that belong to the running task."""
importing_library = ContextVar("importing a library", default=False)


class Originals:
    """The project's modules: those in `packages`, and those under `root` but not installed."""

    def __init__(self, root: Path) -> None:
        self.context = copy_context()
        """What their import left in context variables, such as `decimal`'s rounding."""
        self.packages: set[str] = set()
        """Those that define components, wherever they are installed."""
        self.signal_handlers: dict[int, Any] = {}
        self._root = root
        self._claimed = threading.Lock()
        atexit.register(self.cancel_exit_handlers)  # For a process with no task, as the launcher.

    def include(self, name: str, module: object) -> bool:
        package = name.partition(".")[0]
        if type(module) not in (ModuleType, _Original) or package in _NEVER:
            return False
        file = getattr(module, "__file__", None)
        places = [file] if file else getattr(module, "__path__", ())  # A namespace has no file.
        if file and not file.endswith(".py"):
            return False
        return package in self.packages or any(map(self._holds, map(Path, places)))

    def _holds(self, path: Path) -> bool:
        return (
            path.is_relative_to(self._root)
            and not path.is_relative_to(sysconfig.get_path("stdlib"))
            and {"site-packages", "dist-packages"}.isdisjoint(path.relative_to(self._root).parts)
        )

    def define(self, handler: object) -> bool:
        function = handler.func if isinstance(handler, partial) else handler
        name = getattr(function, "__module__", None) or ""
        return self.include(name, sys.modules.get(name))

    def claim(self) -> bool:
        """Take the originals for a task that cannot have copies. Only the first caller may."""
        return self._claimed.acquire(blocking=False)

    def withdraw_signal_handlers(self) -> None:
        """They are for the task that may `claim` the originals, and not for the process."""
        for number in signal.SIGTERM, signal.SIGINT, signal.SIGHUP:
            if self.define(signal.getsignal(number)):
                usual = signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL
                self.signal_handlers[number] = signal.signal(number, usual)

    def cancel_exit_handlers(self) -> None:
        """An original's handler would save its empty state over what a task has just saved."""

        class AnyOfTheirs:
            """`atexit` cannot list its handlers, but unregisters all that equal its argument."""

            __eq__: Any = staticmethod(self.define)

        if not self._claimed.locked():
            atexit.unregister(AnyOfTheirs())  # type: ignore[arg-type]


class ModuleCopies:
    """One task's modules. Libraries are shared, unless `stand_ins` has a module of that name."""

    def __init__(self, originals: Originals, stand_ins: Mapping[str, Any]) -> None:
        self.modules = dict(stand_ins)
        self._originals = originals
        self._libraries: set[str] = set()
        self._builtins = {**vars(builtins), "__import__": self._import}
        self._lock = threading.RLock()

    def load(self, name: str) -> Any:
        """Import a module for this task."""
        if name not in self._libraries:
            with self._lock:
                if name in self.modules or self._copy(name):
                    return self.modules[name]
        module = _for_all_tasks(import_module, name)
        self._libraries.add(name)
        return module

    def leave_to_python(self) -> None:
        """As Python exits, it frees the globals in `sys.modules`, which closes their files."""
        for name, module in list(self.modules.items()):
            if isinstance(module, ModuleType):
                sys.modules[f"{name}@{id(self):x}"] = module

    def _copy(self, name: str) -> bool:
        """Copy a module if it is the project's, and say whether it is."""
        package, _, child = name.rpartition(".")
        if package:
            self.load(package)
            if package not in self.modules:
                return False
            if name in self.modules:  # Its package has imported it.
                return True
        original = sys.modules.get(name) or self._find(name)
        if not self._originals.include(name, original):
            if package:  # Such as an extension module.
                setattr(self.modules[package], child, _for_all_tasks(import_module, name))
            return False
        assert original is not None
        original.__class__ = _Original
        identity = {key: getattr(original, key) for key in _IDENTITY if hasattr(original, key)}
        module = self.modules[name] = ModuleType(name)
        vars(module).update(identity, __builtins__=self._builtins)
        try:
            _run_top_level(module)
        except BaseException:
            del self.modules[name]
            raise
        if package:
            setattr(self.modules[package], child, module)
        return True

    def _find(self, name: str) -> ModuleType | None:
        """Make an original for a module that nothing has imported, without running it."""
        spec = find_spec(name)
        if spec is None or not (spec.origin is None or isinstance(spec.loader, SourceFileLoader)):
            return None
        module = module_from_spec(spec)
        if not self._originals.include(name, module):
            return None
        module.__class__ = _Original
        setattr(module, _UNRUN, True)
        return sys.modules.setdefault(name, module)

    def _import(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> Any:
        name = resolve_name("." * level + name, (globals or {}).get("__package__"))
        module = self.load(name)
        if not fromlist:
            return self.load(name.partition(".")[0])
        if name not in self.modules:
            return _for_all_tasks(builtins.__import__, name, None, None, fromlist)
        for child in getattr(module, "__all__", ()) if "*" in fromlist else fromlist:
            if hasattr(module, "__path__") and not hasattr(module, child):
                self._load_child(module, child)
        return module

    def _load_child(self, package: ModuleType, child: str) -> None:
        name = f"{package.__name__}.{child}"
        try:
            setattr(package, child, self.load(name))  # In a circular import it is not yet set.
        except ModuleNotFoundError as error:
            if error.name != name:  # Otherwise the `import` statement gives the usual error.
                raise


def _for_all_tasks(importer: Callable[..., Any], *arguments: Any) -> Any:
    """A library is imported only once, so what it sets up must belong to no task."""
    copies, flag = in_use.set(None), importing_library.set(True)
    try:
        return importer(*arguments)
    finally:
        in_use.reset(copies)
        importing_library.reset(flag)


def _run_top_level(module: ModuleType) -> None:
    if file := getattr(module, "__file__", None):
        SourceFileLoader(module.__name__, file).exec_module(module)


def import_module_for_task(name: str, package: str | None = None) -> Any:
    """Replaces `importlib.import_module`."""
    copies = in_use.get()
    return copies.load(resolve_name(name, package)) if copies else import_module(name, package)


class _Original(ModuleType):
    """pickle and typing find modules in `sys.modules`. This leads them on to the task's copy."""

    def __getattribute__(self, name: str) -> Any:
        copies = in_use.get()
        is_content = not name.startswith("__") or name == "__all__"
        if copies and is_content:
            return getattr(copies.load(self.__name__), name)
        if copies and name == "__dict__" and self.__name__ in copies.modules:
            return vars(copies.modules[self.__name__])
        if is_content and vars(self).pop(_UNRUN, False):
            _run_top_level(self)
        return super().__getattribute__(name)

    def __setattr__(self, name: str, value: object) -> None:
        copies = in_use.get()
        if copies is None or name.startswith("__") or isinstance(value, ModuleType):
            super().__setattr__(name, value)
        else:
            setattr(copies.load(self.__name__), name, value)
