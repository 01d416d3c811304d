"""Run many independent tasks, saving each result as it comes, so that calling again resumes.

A task is one call of a function. Its result is found again by a hash of that call.
"""

import dataclasses
import hashlib
import inspect
import json
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
import pydantic
from threadpoolctl import threadpool_limits

from twiqrnn import __version__
from twiqrnn.errors import InputError, import_extra
from twiqrnn.experiments import Compute
from twiqrnn.progress import progress_bar
from twiqrnn.storage import read_document, write_document
from twiqrnn.storage.output_checks import check_writable

Keywords = Mapping[str, Any]
TrialRun = tuple[Keywords, Keywords]  # Its labels in a table, and the arguments of its task.
CONNECT_SECONDS = 10
# Random states, thread limits and PennyLane's queue are global, and a Dask worker may have threads.
_ALONE = threading.Lock()


def _plain(value: Any) -> Any:
    """JSON data for what ``json`` does not know."""
    if isinstance(value, pydantic.BaseModel):
        return value.model_dump(mode="json")
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"a task takes and returns plain data, got {type(value).__name__}")


def _fingerprint(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return [[name, pd.Index(column)] for name, column in value.items()]
    if isinstance(value, pd.Index):
        return [str(value.dtype), pd.util.hash_pandas_object(value).to_numpy()]
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return [str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
    return _plain(value)


def task_key(function: Callable, arguments: Keywords) -> str:
    """A hash of the release, the source file of the function, and the arguments by value."""
    source = Path(inspect.getfile(function))
    code = source.read_text(encoding="utf-8") if source.is_file() else inspect.getsource(function)
    task = [__version__, function.__qualname__, code, arguments]
    text = json.dumps(task, sort_keys=True, default=_fingerprint)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


@contextmanager
def _one_thread() -> Iterator[None]:
    """The order of sums, and so their last digits, would depend on the number of threads."""
    torch = sys.modules.get("torch")
    threads = torch.get_num_threads() if torch else 1
    set_threads = torch.set_num_threads if torch else lambda count: None
    set_threads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        set_threads(threads)


def _execute(function: Callable, key: str, arguments: Keywords, version: str) -> tuple[str, str]:
    if version != __version__:
        raise InputError(f"a worker has twiqrnn {__version__}, and this is {version}: match them")
    with _ALONE, _one_thread():
        return key, json.dumps(function(**arguments), default=_plain)


def _on_cluster(calls: Sequence[tuple[Any, ...]], address: str) -> Iterator[tuple[str, str]]:
    distributed = import_extra("distributed", "dask")
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"compute.scheduler: no Dask scheduler at {address}: {error}") from None
    with client:
        if not client.nthreads():
            print(f"Waiting for a worker to join {address}.", file=sys.stderr)
        futures = [client.submit(_execute, *call, key=f"twiqrnn-{call[1]}") for call in calls]
        for future in distributed.as_completed(futures, loop=client.loop):
            yield future.result()


def _completed(calls: Sequence[tuple[Any, ...]], compute: Compute) -> Generator[tuple[str, str]]:
    if compute.scheduler:
        yield from _on_cluster(calls, compute.scheduler)
        return
    jobs = min(compute.jobs or joblib.cpu_count(), len(calls))
    pool = joblib.Parallel(jobs, return_as="generator_unordered", batch_size=1, max_nbytes=None)
    yield from pool(joblib.delayed(_execute)(*call) for call in calls)


def _read_result(path: Path) -> str | None:
    try:
        return read_document(path, "task").get("result")
    except (FileNotFoundError, InputError):  # A damaged result is only work to do again.
        return None


def run_tasks(
    function: Callable,
    tasks: Sequence[Keywords],
    out: Path,
    compute: Compute | None = None,
    label: str = "Running",
) -> list[Any]:
    """Return ``function(**arguments)`` for each task, in order, running only what is not saved.

    Args:
        function: A module-level function whose result depends on its arguments alone and is JSON
            data. Arrays come back as lists; NaN is allowed.
        tasks: The keyword arguments of each call: JSON data, arrays, settings or dataclasses.
        out: Results are kept in its folder ``tasks``, one file each, named by :func:`task_key`.
        compute: Where to run. Each task has one thread, so results do not depend on it.
        label: For the progress bar.

    Examples:
        >>> from statistics import fmean
        >>> from twiqrnn.experiments import Compute
        >>> from twiqrnn.experiments.tasks import run_tasks
        >>> run_tasks(fmean, [{"data": [1, 2]}, {"data": [3, 5]}], "means", Compute(jobs=1))
        [1.5, 4.0]
    """
    folder = Path(out) / "tasks"
    keys = [task_key(function, arguments) for arguments in tasks]
    distinct = dict(zip(keys, tasks, strict=True))
    saved = {key: _read_result(folder / f"{key}.json") for key in distinct}
    results = {key: text for key, text in saved.items() if text}
    calls = [(function, key, distinct[key], __version__) for key in distinct if key not in results]
    if results:
        print(f"{label}: {len(results)} of {len(distinct)} tasks are saved.", file=sys.stderr)
    if calls:
        check_writable(folder / f"{calls[0][1]}.json")
        completed = _completed(calls, compute or Compute())
        with progress_bar(label, len(calls)) as advance, closing(completed):
            for key, text in completed:
                # The result is JSON inside a string, because it may hold NaN.
                write_document(folder / f"{key}.json", "task", {"result": text})
                results[key] = text
                advance()
    return [json.loads(results[key]) for key in keys]


def run_table(
    function: Callable,
    runs: Iterable[TrialRun],
    out: Path,
    *,
    compute: Compute | None = None,
    label: str = "Running",
) -> pd.DataFrame:
    """Run tasks as :func:`run_tasks` does, and give a row for each: its labels, then its result.

    Args:
        function: Returns a dictionary of columns.
        runs: For each row, a dictionary of its labels, and one of the function's arguments.
        out: The folder for results.
        compute: Where to run.
        label: For the progress bar.

    Examples:
        >>> from twiqrnn.experiments import Compute
        >>> from twiqrnn.experiments.tasks import run_table
        >>> def square(x):
        ...     return {"square": x**2}
        >>> runs = [({"size": "small"}, {"x": 2}), ({"size": "large"}, {"x": 30})]
        >>> run_table(square, runs, "squares", compute=Compute(jobs=1))
            size  square
        0  small       4
        1  large     900
    """
    runs = list(runs)
    results = run_tasks(function, [arguments for _, arguments in runs], out, compute, label)
    return pd.DataFrame(
        {**labels, **result} for (labels, _), result in zip(runs, results, strict=True)
    )
