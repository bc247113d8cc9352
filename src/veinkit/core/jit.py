"""Decorators that compile kernels with Numba."""

import logging
from collections.abc import Callable
from importlib import import_module
from typing import Any, cast

import numba
from numba.core import event
from numba.extending import intrinsic


class _CompilationListener(event.Listener):
    """Logs one notice when the first veinkit kernel is compiled. Loading a cached kernel logs nothing."""

    has_logged = False

    def on_start(self, compile_event: Any) -> None:
        module_name = str(compile_event.data["dispatcher"].py_func.__module__)
        if not self.has_logged and module_name.startswith("veinkit."):
            self.has_logged = True
            logging.getLogger("veinkit").info(
                "Compiling kernels for this processor. This takes several seconds; "
                "the result is cached if a cache directory is writable."
            )

    def on_end(self, compile_event: Any) -> None:
        pass


def _import_array_math_without_blas() -> None:
    """Import `numba.np.arraymath` with its BLAS availability check disabled.

    Numba imports that module before it loads any kernel, and the check imports `scipy.linalg`, which no
    kernel uses. Skipping it reduced the CPU time of a process that loads one cached kernel from 1.62 s to
    1.26 s (user + system, median of 9 runs, Numba 0.68).
    """
    from numba.np import linalg

    ensure_blas = linalg.ensure_blas
    linalg.ensure_blas = lambda: None
    try:
        import_module("numba.np.arraymath")
    finally:
        linalg.ensure_blas = ensure_blas


_import_array_math_without_blas()
event.register("numba:compile", _CompilationListener())


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function for this processor on its first call, and cache it on disk if possible.

    Kernels are serial and run on a thread pool, because Numba's own threading layers abort the process
    when two threads call at once, or after a fork.

    Args:
        function: A function that Numba can compile in nopython mode.

    Returns:
        The kernel. It releases the GIL, uses fast math, and checks neither indices nor divisors.
    """
    return _compile_function(function)


def allocation_free_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Return `function`, which must allocate no arrays, as a `kernel` without atomic reference counting."""
    return _compile_function(function, _nrt=False)


def inline_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Return `function` as a helper that is inlined into each calling kernel, with its constant arguments."""
    return cast(Function, numba.njit(inline="always")(function))


def _compile_function[Function: Callable[..., Any]](function: Function, **options: bool | str) -> Function:
    options |= {"nogil": True, "fastmath": True, "error_model": "numpy"}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # Neither the installation directory nor the user's cache directory is writable.
        return cast(Function, numba.njit(**options)(function))


@intrinsic
def popcount(typing_context: Any, word: Any) -> Any:
    """In a kernel, return the number of set bits in the unsigned integer `word`, as an int64."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.cast(builder, builder.ctpop(arguments[0]), word, numba.int64)

    return numba.int64(word), generate_code
