"""Execution of batch jobs. The same job functions run in this process or on a cluster."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from veinkit.core.errors import UnusableImage
from veinkit.core.template import Template
from veinkit.methods.recognizer import Recognizer

BATCH_SIZE = 32  # Images for each thread in one job.


class JobExecutor:
    """Runs jobs in this process. A job is a function of a recognizer, and uses that recognizer's threads."""

    def map[Result](
        self, job: Callable[..., Result], recognizer: Recognizer, arguments: Iterable[tuple[Any, ...]]
    ) -> Iterator[Result]:
        """Run a job for each tuple of arguments.

        Args:
            job: The function to call as `job(recognizer, *job_arguments)`.
            recognizer: The first argument of every call.
            arguments: The remaining arguments of each call. They are consumed lazily.

        Returns:
            The results, in the order of `arguments`.
        """
        return (job(recognizer, *job_arguments) for job_arguments in arguments)

    def map_with_context[Context, Result](
        self,
        job: Callable[..., Result],
        recognizer: Recognizer,
        tasks: Iterable[tuple[Context, tuple[Any, ...]]],
    ) -> Iterator[tuple[Context, Result]]:
        """Run jobs as `map` does, and pair each result with a context that never leaves this process.

        Args:
            job: The function to call as `job(recognizer, *job_arguments)`.
            recognizer: The first argument of every call.
            tasks: Pairs of a context and the remaining arguments.

        Returns:
            Pairs of a context and its result, in the order of `tasks`.
        """
        pending_contexts: deque[Context] = deque()

        def iterate_arguments() -> Iterator[tuple[Any, ...]]:
            for context, job_arguments in tasks:
                pending_contexts.append(context)
                yield job_arguments

        results = self.map(job, recognizer, iterate_arguments())
        return ((pending_contexts.popleft(), result) for result in results)

    def extract(self, recognizer: Recognizer, paths: Sequence[Path]) -> Iterator[Template | UnusableImage]:
        """Yield the template that `recognizer` extracts, or the error, for each of `paths` in order."""
        arguments = ((batch,) for batch in self._build_batches(recognizer, paths))
        results = chain.from_iterable(self.map(Recognizer.extract_many, recognizer, arguments))
        for path, result in zip(paths, results, strict=True):
            yield result if isinstance(result, Template) else result.with_source(os.fspath(path))

    def _build_batches(
        self, recognizer: Recognizer, paths: Sequence[Path]
    ) -> Iterator[Sequence[Path | bytes]]:
        batch_size = BATCH_SIZE * recognizer.threads
        return (paths[start : start + batch_size] for start in range(0, len(paths), batch_size))


LOCAL_EXECUTOR = JobExecutor()
