"""Puts off an import that Twisted makes and does not use.

`twisted.python.compat` imports `http.cookiejar` only to offer a deprecated name for it. That brings
in `urllib.request`, `http.client` and `email`, which cost each process about 1.5 MB.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any


class _StandIn(ModuleType):
    def __getattr__(self, name: str) -> Any:
        self._withdraw()
        return getattr(import_module(self.__name__), name)

    def _withdraw(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]


@contextmanager
def postponed(name: str) -> Iterator[None]:
    """Within this block, importing `name` gives a stand-in that imports it when first used.

    Afterwards an import gives the module itself. `importlib.util.LazyLoader` would leave its
    stand-in for users' code to find, and before Python 3.12.3 that is not safe on threads.
    """
    stand_in = _StandIn(name)
    sys.modules.setdefault(name, stand_in)
    try:
        yield
    finally:
        stand_in._withdraw()
