"""The entry point. It configures the process before any slow module is imported."""

import atexit
import gc
import io
import os
import signal
import sys

from veinkit.cli.exit_codes import EXIT_INTERRUPTED
from veinkit.cli.interrupts import install_interrupt_handlers, was_interrupted

# Imports allocate many long-lived objects. At the default threshold, scanning them takes 20% of a short run.
GC_THRESHOLD_ALLOCATIONS = 50_000


def main() -> None:
    """Run the command in `sys.argv`, and raise `SystemExit` with its exit code."""
    install_interrupt_handlers()
    # veinkit processes one image per core, so OpenCV's own threads would only compete for the cores.
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # For names outside the terminal's encoding.
    gc.set_threshold(GC_THRESHOLD_ALLOCATIONS)
    atexit.register(_skip_final_garbage_collection)
    try:
        from veinkit.cli.app import app

        app(prog_name="veinkit")
    finally:
        # Libraries convert KeyboardInterrupt into their own errors, so the exception's type is unreliable.
        if was_interrupted():
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            sys.exit(EXIT_INTERRUPTED)


def _skip_final_garbage_collection() -> None:
    if "torch" not in sys.modules:  # PyTorch's compiler would report all of its objects as leaked.
        gc.freeze()
