"""Makes the C library give freed memory back, so that a budget holds with many threads.

glibc gives each thread a heap of its own, an arena, and keeps what the thread frees there: tens of MB a thread that no
other can use. Python allocates under one lock anyway, so a shared arena costs no time. Other systems need nothing.
"""

import ctypes
import sys
from functools import cache

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from malloc.h
_LARGEST_IN_HEAP = 2**25  # bytes of one array: the most that glibc allows


@cache
def _glibc() -> ctypes.CDLL | None:
    library = ctypes.CDLL(None) if sys.platform == "linux" else None
    return library if hasattr(library, "malloc_trim") else None


def share_one_heap() -> None:
    """Among the threads that start from now on."""
    if library := _glibc():
        library.mallopt(_M_ARENA_MAX, 1)


def keep_freed(size: int) -> None:
    """For the rest of the process, though `give_back_freed` still returns it. A fresh page from the system takes
    longer to get than to fill."""
    if library := _glibc():
        library.mallopt(_M_MMAP_THRESHOLD, _LARGEST_IN_HEAP)
        library.mallopt(_M_TRIM_THRESHOLD, size)


def give_back_freed() -> None:
    if library := _glibc():
        library.malloc_trim(0)
