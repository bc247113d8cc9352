"""Thread pools. NumPy, OpenCV, ONNX Runtime and the compiled kernels all release the GIL."""

import os
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor


def get_cpu_count() -> int:
    """Return the number of logical CPUs that this process may use."""
    return os.process_cpu_count() or 1


def map_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], thread_count: int | None = None
) -> Generator[Result]:
    """Apply a function to items on a thread pool, with few in flight, so that memory use is bounded.

    Args:
        function: Called once for each item. Its exceptions propagate to the caller.
        items: Consumed lazily.
        thread_count: Defaults to the CPU count. With 1, `function` runs on the calling thread.

    Yields:
        The results, in the order of `items`. Closing the generator cancels the pending calls.
    """
    thread_count = thread_count or get_cpu_count()
    if thread_count == 1:
        yield from map(function, items)
        return
    executor = ThreadPoolExecutor(thread_count)
    try:
        yield from executor.map(function, items, buffersize=2 * thread_count)
    finally:
        executor.shutdown(cancel_futures=True)
