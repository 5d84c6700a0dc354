"""The lock under which a user's code is traced, or called where it might be traced meanwhile."""

from __future__ import annotations

import threading

__all__ = ["TRACING"]

#: A front end may put stand-ins into the user's modules while it traces, so no other code of the user's runs then.
TRACING = threading.RLock()
