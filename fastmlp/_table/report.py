"""``columns_``: what each column of the training table became."""

from html import escape
from itertools import islice
from typing import NamedTuple

SHOWN_COLUMNS = 200


class ColumnReport(NamedTuple):
    kind: str  # "number", "category", "date" or "ignored"
    note: str


class Report(dict[str | int, ColumnReport]):
    """Each column's name or position, with its kind and a note."""

    def _lines(self) -> list[tuple[str, ...]]:
        lines = [(str(name), *column) for name, column in islice(self.items(), SHOWN_COLUMNS)]
        if len(self) > SHOWN_COLUMNS:
            lines.append(("...", "", f"and {len(self) - SHOWN_COLUMNS:,} more"))
        printable = (tuple(text if text.isprintable() else repr(text) for text in line) for line in lines)
        return [("column", "kind", "note"), *printable]

    def __repr__(self) -> str:
        lines = self._lines()
        width = max(len(name) for name, _, _ in lines)
        return "\n".join(f"{name:{width}}  {kind:8}  {note}".rstrip() for name, kind, note in lines)

    def _repr_html_(self) -> str:
        rows = (
            "".join(f"<{tag}>{escape(text)}</{tag}>" for text in line)
            for index, line in enumerate(self._lines())
            for tag in ["td" if index else "th"]
        )
        # The class keeps a notebook from typesetting what lies between two dollar signs.
        return f'<table class="tex2jax_ignore mathjax_ignore">{"".join(f"<tr>{row}</tr>" for row in rows)}</table>'
