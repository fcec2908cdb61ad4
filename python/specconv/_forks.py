"""Locks that a fork cannot leave held."""

import os
import threading
from contextlib import AbstractContextManager


def fork_safe_lock() -> AbstractContextManager[bool]:
    """A reentrant lock that every fork waits for. It is never freed, so make it a global.

    Take no other such lock while you hold it, or a fork may take the two in the other order.
    """
    lock = threading.RLock()
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )
    return lock
