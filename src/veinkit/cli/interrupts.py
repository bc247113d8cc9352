"""Record Ctrl-C, so that the process exits with status 130 even if a library catches the exception."""

import signal
import sys
import threading
from typing import Any

RESEND_DELAY_SECONDS = 0.05

_interrupt_event = threading.Event()


def install_interrupt_handlers() -> None:
    """Install the SIGINT handler, unless the signal is ignored, and the hook for unraisable exceptions."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _handle_sigint)
    sys.unraisablehook = _handle_unraisable_exception


def was_interrupted() -> bool:
    """Return whether SIGINT has arrived since `install_interrupt_handlers`."""
    return _interrupt_event.is_set()


def _handle_sigint(*_: object) -> None:
    _interrupt_event.set()
    raise KeyboardInterrupt


def _handle_unraisable_exception(unraisable: Any) -> None:
    """Resend SIGINT if it was raised in a callback or a destructor, where Python discards exceptions."""
    if isinstance(unraisable.exc_value, KeyboardInterrupt):
        threading.Timer(RESEND_DELAY_SECONDS, signal.raise_signal, [signal.SIGINT]).start()
    elif not was_interrupted():
        sys.__unraisablehook__(unraisable)
