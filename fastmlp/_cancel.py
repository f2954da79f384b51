"""Only the main thread gets Ctrl-C, so work on other threads polls a flag."""

from contextvars import ContextVar
from threading import Event

cancel_flag: ContextVar[Event | None] = ContextVar("cancel_flag", default=None)


def raise_if_cancelled() -> None:
    flag = cancel_flag.get()
    if flag is not None and flag.is_set():
        raise KeyboardInterrupt
