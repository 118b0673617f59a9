"""Print for a person. Text is never taken for markup, and a hash or command is never broken."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.theme import Theme

_PIPED_WIDTH = 120
_LINE_SECONDS = 5


def console(*, stderr: bool = False) -> Console:
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else _PIPED_WIDTH
    return Console(stderr=stderr, width=width, markup=False, highlight=False, emoji=False)


def say(text: str = "", style: str | None = None) -> None:
    """Prose is wrapped at words on a terminal, and left whole for a pipe."""
    console().print(text, style=style, soft_wrap=not sys.stdout.isatty())


def verbatim(text: str) -> None:
    print(text, end="" if text.endswith("\n") else "\n", flush=True)


def markdown(text: str) -> None:
    """Only for text that Assay wrote itself."""
    from rich.markdown import Markdown

    shown = console()
    shown.push_theme(Theme({"markdown.code": "bold"}))
    shown.print(Markdown(text, hyperlinks=False))


def fixed(value: float | None, places: int = 2) -> str | None:
    return None if value is None else f"{value:,.{places}f}"


def heading(text: str) -> None:
    say(f"\n{text}", "bold")


def pairs(values: Mapping[str, object]) -> None:
    width = max(map(len, values))
    for name, value in values.items():
        if value is not None:
            verbatim(f"  {name:<{width}}  {value}")


def table(
    columns: Sequence[str], rows: Iterable[Sequence[object]], *, text_columns: int = 1
) -> None:
    """A terminal wraps cells at words if that makes the table fit. Otherwise a row is one line."""
    cells = [["-" if cell is None else str(cell) for cell in row] for row in rows]
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for index, name in enumerate(columns):
        grid.add_column(
            name,
            justify="left" if index < text_columns else "right",
            overflow="fold",
            no_wrap=not any(" " in row[index] for row in [columns, *cells]),
        )
    for row in cells:
        grid.add_row(*row)
    shown = console()
    size = shown.measure(grid, options=shown.options.update_width(sys.maxsize))
    if not sys.stdout.isatty() or size.minimum > shown.width:
        shown.width = size.maximum
    with shown.capture() as drawn:
        shown.print(grid)
    verbatim("\n".join(line.rstrip() for line in drawn.get().splitlines()))


def labelled(text: str, labels: Sequence[str]) -> str:
    return f"{text}  [{', '.join(labels)}]" if labels else text


def folds(entries: Sequence[Mapping[str, Any]]) -> None:
    fitted = entries[0]["parameters"] is not None
    table(
        ["Fold", "Return", "Sharpe", "Drawdown", "Fills", *["Parameters"] * fitted],
        (
            [
                f"{fold['start'][:10]} to {fold['end'][:10]}",
                f"{fold['total_return']:+.1%}",
                f"{fold['sharpe']:.2f}",
                f"{fold['max_drawdown']:.1%}",
                fold["fill_count"],
                *[assignments(fold["parameters"] or {})] * fitted,
            ]
            for fold in entries
        ),
    )


def in_words(words: Mapping[str, str], style: str) -> None:
    say(f"\n{words['headline']}", style)
    say(words["sentence"])
    say(f"What would change it: {words['would_change']}")


def assignments(parameters: Mapping[str, float]) -> str:
    return " ".join(f"{name}={value}" for name, value in parameters.items())


def in_brief(figures: Mapping[str, Any]) -> str:
    return (
        f"return {figures['total_return']:+.1%}, Sharpe {figures['sharpe']:.2f}, "
        f"drawdown {figures['max_drawdown']:.1%}, {figures['fill_count']:,} fills; "
        f"buy and hold {figures['buy_and_hold']:+.1%}"
    )


@contextmanager
def progress(description: str, *, hidden: bool = False) -> Iterator[Callable[[float], None]]:
    """A bar on a terminal, to be given the share that is done."""
    columns = (
        TextColumn("{task.description}"),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    shown = sys.stdout.isatty() and not hidden
    with Progress(*columns, console=console(), transient=True, disable=not shown) as bar:
        task = bar.add_task(description, total=1.0)
        yield lambda share: bar.update(task, completed=share)


@contextmanager
def counting(what: str, *, hidden: bool = False) -> Iterator[Callable[[int, int], None]]:
    """To be given how many are done, and of how many. Without a terminal, a line now and then."""
    last_line = time.monotonic()
    with progress(what, hidden=hidden) as advance:

        def tell(done: int, whole: int) -> None:
            nonlocal last_line
            advance(done / whole)
            if not (hidden or sys.stdout.isatty()) and time.monotonic() > last_line + _LINE_SECONDS:
                print(f"{what}: {done:,} of {whole:,}", file=sys.stderr, flush=True)
                last_line = time.monotonic()

        yield tell
