"""Prints tables of figures with their ratios, and at the end each ratio beside its target."""

import math
import statistics


def _line(label, cells):
    print(f"{label:32}" + "".join(f"{cell:>11}" for cell in cells), flush=True)


def _figure(value):
    """To three digits. What was not measured is nan."""
    if math.isnan(value):
        return "absent"
    return f"{value:.{min(max(2 - math.floor(math.log10(value)), 0), 6)}f}"


def mean(ratios):
    return math.nan if any(map(math.isnan, ratios)) else statistics.geometric_mean(ratios)


def table(title, columns, rows, against=None):
    """Prints each row as it comes: a label, and figures by column. Without rows it prints nothing.

    Each column of `against`, by default all but the first, is divided by the first. Gives those ratios by column.
    """
    first, *others = columns
    ratios = {column: [] for column in against or others}
    for number, (label, figures) in enumerate(rows):
        if number == 0:
            print(f"\n{title}")
            _line("", [*columns, *(f"x {column}" if len(ratios) > 1 else "ratio" for column in ratios)])
        for column, found in ratios.items():
            found.append(figures[column] / figures[first])
        _line(label, map(_figure, [*(figures[column] for column in columns), *(r[-1] for r in ratios.values())]))
    if all(len(found) > 1 for found in ratios.values()):
        _line("geometric mean", [""] * len(columns) + [_figure(mean(found)) for found in ratios.values()])
    return ratios


class Summary:
    def __init__(self):
        self.lines = []
        self.disagreements = []

    def on_average(self, what, ratios, target):
        self._add(f"{what}: geometric mean", ratios, mean, target, math.inf)

    def at_least(self, what, ratios, target):
        self._add(f"{what}: lowest", ratios, min, target, math.inf)

    def at_most(self, what, ratios, target):
        self._add(f"{what}: highest", ratios, max, 0, target)

    def _add(self, what, ratios, combine, low, high):
        if ratios:
            ratio = combine(ratios)
            verdict = "not measured" if math.isnan(ratio) else "met" if low <= ratio <= high else "MISSED"
            target = f">= {low}" if low else f"<= {high}"
            self.lines.append(f"{what:68}{_figure(ratio):>8}{target:>10}  {verdict}")

    def print(self, versions):
        print(f"\n{'Summary':68}{'ratio':>8}{'target':>10}", *self.lines, "", sep="\n")
        for peer, version in versions.items():
            print(f"{peer}: {version}")
        print(*self.disagreements or ["Every result that could be compared agreed."], sep="\n")
