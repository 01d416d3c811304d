"""``twiqrnn jobs``, with ``cancel`` and ``export``."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option, Typer

if TYPE_CHECKING:
    from twiqrnn_devices.service.follower import Follower
    from twiqrnn_devices.service.ledger import Ledger
    from twiqrnn_devices.service.records import Job

jobs = Typer(invoke_without_command=True)

LedgerFile = Annotated[
    Path | None,
    Option(
        "--ledger",
        help="The ledger's file.",
        show_default="$TWIQRNN_LEDGER or ~/.twiqrnn/ledger.sqlite",
    ),
]
Names = Annotated[
    list[str] | None, Argument(help="Run names, works or job ids, as `twiqrnn jobs` lists them.")
]


def _ledger(context: Context, file: Path | None) -> "Ledger":
    """``--ledger`` may stand before the subcommand or after it."""
    from twiqrnn.errors import InputError
    from twiqrnn_devices import Ledger

    file = file or context.obj
    if file is not None and not file.is_file():
        raise InputError(f"--ledger: there is no file {file}")
    return Ledger(file)


def _follower(ledger: "Ledger") -> "Follower":
    """It signs in only if there is something to ask."""
    from twiqrnn_devices.service.account import Service
    from twiqrnn_devices.service.follower import Follower

    follower = Follower(ledger, Service())
    follower.settle()
    return follower


def _seconds(job: "Job") -> str:
    if job.billed is not None:
        return f"{job.cost:.1f}"
    return f"~{job.estimate:.1f}" + f", cap {job.cap}" * bool(job.cap)


def _state(job: "Job") -> str:
    if job.error:
        return f"{job.state}: {job.error}"
    return job.state + ", not used yet" * (job.outstanding and not job.open)


def _show(listed: Sequence["Job"]) -> None:
    header = ["work", "run", "job", "backend", "sent", "shots", "QPU s", "RU", "state"]
    rows = [
        [
            job.work.key[:10],
            job.work.run or "-",
            job.id or "-",
            job.backend,
            f"{job.created.astimezone():%Y-%m-%d %H:%M}",
            f"{sum(shots for _, shots, _ in job.pubs):,}",
            _seconds(job),
            "-" if job.resource_units is None else f"{job.resource_units:.4g}",
            _state(job),
        ]
        for job in listed
    ]
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for row in [header, *rows]:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


@jobs.callback()
def listing(
    context: Context,
    ledger: LedgerFile = None,
    refresh: Annotated[
        bool, Option("--refresh", help="First fetch from IBM the results and bills that are due.")
    ] = False,
    last: Annotated[
        int | None, Option(help="How many of the latest jobs to list.", min=1, show_default="50")
    ] = None,
) -> None:
    """List the jobs that were sent to IBM, cancel them, or export a run."""
    from twiqrnn.errors import InputError

    context.obj = ledger
    if context.invoked_subcommand is not None:
        if refresh or last is not None:
            raise InputError(
                f"--refresh and --last are for listing, not for `{context.invoked_subcommand}`"
            )
        return
    book = _ledger(context, ledger)
    book.check()
    if not (known := book.jobs()):
        print(f"There are no jobs in {book.path}.")
        return
    if refresh:
        follower = _follower(book)
        known = follower.wait([*map(follower.mend, book.jobs())], 0)
    _show(known[-(last or 50) :])
    sent = [job for job in known if not job.simulated]
    spent = sum(job.estimate if job.billed is None else job.cost for job in sent)
    print(
        f"\n{len(known):,} in {book.path}; {spent:,.1f} QPU seconds. ~ marks an estimate, and RU "
        "is IBM's bill in resource units."
    )


@jobs.command()
def cancel(
    context: Context,
    names: Names = None,
    every: Annotated[bool, Option("--all", help="Cancel every open job.")] = False,
    ledger: LedgerFile = None,
) -> None:
    """Cancel open jobs. One that has finished keeps its shots, and stops no other command."""
    from twiqrnn.errors import InputError

    if bool(names) == every:
        raise InputError("name the runs, works or jobs to cancel, or pass --all")
    book = _ledger(context, ledger)
    follower = _follower(book)
    chosen = book.select(names) if names else book.jobs()
    if outstanding := [job for job in chosen if job.outstanding]:
        _show([follower.cancel(job) for job in outstanding])
    else:
        print("None of these jobs is open.")


@jobs.command()
def export(
    context: Context,
    out: Annotated[Path, Option(help="The ZIP file to write.")],
    names: Names = None,
    ledger: LedgerFile = None,
) -> None:
    """Write the shots, circuits, calibration and bill of a run, by default the latest work."""
    from twiqrnn.errors import InputError
    from twiqrnn_devices import export as write

    if out.suffix.lower() != ".zip":
        raise InputError(f"--out must end in .zip, which is how --device knows it; got {out}")
    _show(write(_ledger(context, ledger), names or (), out))
    print(f"\nWrote {out}. Replay it, with no account, by `twiqrnn predict --device {out}`.")
