"""The numbers in a column of a table, as Arrow reads it."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from canter.core.errors import DataError

_WORDS = {"true": "1", "yes": "1", "false": "0", "no": "0"} | dict.fromkeys(
    ("", "na", "n/a", "none", "null", "[]"), "nan"
)


class Column:
    def __init__(self, name: str, rows_before: int, decimal_comma: bool):
        self._name, self._before, self._decimal_comma = name, rows_before, decimal_comma

    def numbers(self, cells: Any) -> np.ndarray:
        """Return the numbers on two axes, as a cell may hold a list. An empty cell is NaN."""
        if pa.types.is_dictionary(cells.type):
            cells = cells.dictionary_decode()
        if pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type):
            try:
                cells = cells.cast(pa.float64())
            except pa.ArrowInvalid:
                cells = self._tidied(cells)
        rows, filled, width = len(cells), np.arange(len(cells)), 1
        while pa.types.is_nested(cells.type) and not pa.types.is_struct(cells.type):
            sizes = pc.list_value_length(cells).fill_null(0).to_numpy().reshape(len(filled), width)
            used = sizes.any(1)
            for row in filled[used & (sizes != sizes.max(initial=0)).any(1)][:1]:
                raise DataError(f"the lists in {self._place(row)} and elsewhere differ in length.")
            cells, filled, width = (
                pc.list_flatten(cells),
                filled[used],
                width * sizes.max(initial=1),
            )
        found = np.full((rows, width), np.nan)
        found[filled] = self._floats(cells, filled, width).reshape(len(filled), width)
        return found

    def _tidied(self, cells: Any) -> Any:
        """Tidy text that is more than a plain number: padded, a word, or a list in brackets."""
        text = pc.utf8_lower(pc.utf8_trim_whitespace(cells.fill_null("")))
        text = pc.replace_substring(text, "−", "-")
        # A tuple needs its comma, since (0.5) is how some spreadsheets write −0.5.
        if pc.any(pc.match_substring_regex(text, r"^\[|^\(.*,[ )]")).as_py():
            unclear = pc.index(pc.match_substring_regex(text, r"\d,\d"), True).as_py()
            if self._decimal_comma and unclear >= 0:
                raise DataError(
                    f"the commas in {self._place(unclear)} could mark decimals or part a list. "
                    "Write decimals with points, and a space after each comma."
                )
            inner = pc.utf8_trim(text, "[](), \n")
            inner = pc.if_else(pc.equal(inner, ""), None, inner)
            return pc.split_pattern_regex(inner, r"[\[\](),;\s]+")
        return pc.replace_substring(text, ",", ".") if self._decimal_comma else text

    def _floats(self, cells: Any, rows: np.ndarray, width: int) -> np.ndarray:
        if pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type):
            word = pc.index_in(cells, pa.array(_WORDS, cells.type))
            cells = pc.coalesce(pa.array(_WORDS.values(), cells.type).take(word), cells)
        try:
            return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        except pa.ArrowNotImplementedError:
            raise DataError(f"column {self._name!r} holds {cells.type}, not numbers.") from None
        except pa.ArrowInvalid:
            number = pc.match_substring_regex(
                cells, r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf)$"
            )
            index = max(pc.index(number, False).as_py(), 0)
            raise DataError(
                f"{self._place(rows[index // width])} holds {cells[index].as_py()[:40]!r}, which "
                "is not a plain number."
            ) from None

    def _place(self, row: int) -> str:
        return f"column {self._name!r} of row {self._before + row + 1:,}"
