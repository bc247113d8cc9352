"""Configure glibc's allocator to reuse the memory of one training step in the next."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

# The parameters of mallopt(3).
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3
M_MMAP_MAX = -4

RETAINING_SETTINGS = {M_MMAP_MAX: 0, M_TRIM_THRESHOLD: 2**31 - 1}
# The values to which glibc's dynamic thresholds converge.
DEFAULT_SETTINGS = {M_MMAP_MAX: 65536, M_MMAP_THRESHOLD: 2**25, M_TRIM_THRESHOLD: 2**26}


@contextmanager
def retain_freed_memory() -> Iterator[None]:
    """Keep freed memory in the process until the block ends. Without glibc this has no effect.

    By default glibc unmaps each large tensor, and the page faults of the next allocation take a third
    of a training step.
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    for parameter, value in RETAINING_SETTINGS.items():
        libc.mallopt(parameter, value)
    try:
        yield
    finally:
        for parameter, value in DEFAULT_SETTINGS.items():
            libc.mallopt(parameter, value)
        libc.malloc_trim(0)
