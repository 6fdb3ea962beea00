"""The one way that kernels are compiled."""

import gc
import logging
from collections.abc import Callable
from contextlib import suppress
from pickle import UnpicklingError
from typing import Any

from numba import njit
from numba.core import event
from numba.core.caching import FunctionCache


def kernel(cache: bool = True, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Compile with numba: without the GIL, with NumPy's division, and cached where possible."""
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **options}

    def compile_lazily(function: Callable[..., Any]) -> Any:
        compiled: Any = njit(**options)(function)
        if cache:
            with suppress(RuntimeError):  # numba found no folder that it can write to
                compiled._cache = _Cache(function)  # what `cache=True` does, with our class
        return compiled

    return compile_lazily


class _Cache(FunctionCache):
    """numba's cache, but a file that a crash or a full disk cut short is compiled anew."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except (EOFError, UnpicklingError):
            self.flush()  # saving reads the index first
            return None


class _Compilation(event.Listener):
    """Explains the first run's pause, and shortens it by holding off garbage collection."""

    def __init__(self) -> None:
        self._outermost: Any = None
        self.has_run = self._collecting = False

    def on_start(self, happening: Any) -> None:
        function = happening.data["dispatcher"].py_func
        if self._outermost is not None or not function.__module__.startswith("slice_miqp."):
            return
        self._outermost, self._collecting = happening.data, gc.isenabled()
        gc.disable()
        if not self.has_run:
            self.has_run = True
            logging.getLogger("slice_miqp").warning(
                "Compiling for this machine, which takes some seconds; later runs reuse the result."
            )

    def on_end(self, happening: Any) -> None:
        if happening.data is self._outermost:
            self._outermost = None
            if self._collecting:
                gc.enable()


_compilation = _Compilation()
event.register("numba:compile", _compilation)


def has_compiled() -> bool:
    """Say whether this process has had to compile a kernel."""
    return _compilation.has_run
