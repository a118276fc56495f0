"""Tables for people."""

from typing import Sequence


def format_table(rows: Sequence[Sequence[str]], alignments: str) -> str:
    """`alignments` has a "<" or ">" for each column."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = ("  ".join(f"{cell:{alignment}{width}}"
                       for cell, alignment, width in zip(row, alignments, widths)) for row in rows)
    return "\n".join(line.rstrip() for line in lines)
