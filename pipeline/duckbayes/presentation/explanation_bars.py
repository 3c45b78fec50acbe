"""An explanation drawn for a terminal."""

import math

from rich import box
from rich.bar import Bar
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from duckbayes.analysis.explanation import Explanation, format_percent
from duckbayes.io.writers.terminal import escape_control_characters

_FOR_COLOR, _AGAINST_COLOR = "blue", "dark_orange"
_HEADINGS = ("log odds", "value", "push", "rows of", "rows of")  # The widest fixed text of each column.


def draw_explanation(explanation: Explanation, console: Console) -> None:
    """Print the prediction and a bar per step: to the right for the predicted class, and to the left for the other."""
    classes = [
        Text(escape_control_characters(explanation.predicted_class), _FOR_COLOR),
        Text(escape_control_characters(explanation.against_class), _AGAINST_COLOR),
    ]
    headline = Text.assemble(
        f"{escape_control_characters(explanation.model)}: ",
        classes[0],
        f" {format_percent(explanation.probability)} against ",
        classes[1],
        f" {format_percent(explanation.against_probability)}",
    )
    console.print(headline, end="\n\n")

    missing_steps = [step for step in explanation.steps if step.note == "missing" and not step.contribution]
    steps = [step for step in explanation.steps if step not in missing_steps]
    rows = [
        (*map(escape_control_characters, (step.term, step.value)), f"{step.contribution:+.3f}", *step.evidence)
        for step in steps
    ]
    widths = [max(map(cell_len, column)) for column in zip(_HEADINGS, *rows, strict=True)]
    count_widths = [max(width, min(name.cell_len, 16)) for width, name in zip(widths[3:], classes, strict=True)]
    text_width = sum(width + 2 for width in [*widths[:3], *count_widths])
    half_width = max(5, min(20, (console.width - text_width - 2) // 2))
    scale = max((abs(step.contribution) for step in steps if math.isfinite(step.contribution)), default=0) or 1

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 1, 0, 0))
    table.add_column("term", overflow="fold")
    table.add_column("value", overflow="fold")
    table.add_column("push", justify="right", no_wrap=True)
    table.add_column(width=2 * half_width + 1, no_wrap=True)
    for name, width in zip(classes, count_widths, strict=True):
        table.add_column(Text.assemble("rows of\n", name), justify="right", style="dim", no_wrap=True, width=width)
    for step, (term, value, contribution, *evidence) in zip(steps, rows, strict=True):
        table.add_row(
            Text(term), Text(value), contribution, _build_bar(step.contribution / scale, half_width), *evidence
        )
    table.add_row("log odds", "", f"{explanation.cumulative_log_odds[-1]:+.3f}", style="bold")
    console.print(table)
    if missing_steps:
        names = ", ".join(escape_control_characters(step.term) for step in missing_steps)
        console.print(Text(f"\nMissing, so no push: {names}.", "dim"))


def _build_bar(fraction: float, half_width: int) -> Table:
    left, right = min(max(-fraction, 0), 1), min(max(fraction, 0), 1)
    grid = Table.grid()
    left_bar = Bar(1, 1 - left, 1, width=half_width, color=_AGAINST_COLOR)
    grid.add_row(left_bar, "│", Bar(1, 0, right, width=half_width, color=_FOR_COLOR))
    return grid
