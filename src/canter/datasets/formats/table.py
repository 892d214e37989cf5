"""Tables with one step in each row: CSV and Parquet."""

import csv
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from canter.core.errors import DataError
from canter.datasets.ingest.raw_data import RawData, check_size, needing_extra
from canter.datasets.ingest.roles import Columns, assign, near_misses, unused
from canter.datasets.transitions import CHUNK

SEPARATORS = ",;\t| "
HEAD_BYTES, HEAD_LINES = 2**20, 50  # within which the header stands


@contextmanager
def _arrow() -> Iterator[Any]:
    with needing_extra("reading a table"):
        import pyarrow.csv
        import pyarrow.parquet
    try:
        yield pyarrow
    except pyarrow.ArrowException as error:
        raise DataError(f"it is cut off or damaged: {str(error)[:300]}") from error


@contextmanager
def read_parquet(path: Path, columns: Columns) -> Iterator[RawData]:
    with _arrow() as arrow, arrow.parquet.ParquetFile(path, pre_buffer=False) as file:
        from canter.datasets.formats.rows import gather

        names, layout = file.schema_arrow.names, file.metadata
        check_size(sum(layout.row_group(i).total_byte_size for i in range(layout.num_row_groups)))
        roles = assign(names, columns, in_table=True)
        found = _nothing_yet("Parquet", unused(names, roles), columns)
        gather(file.iter_batches(CHUNK, columns=_all(roles), use_threads=False), roles, found)
    yield found


@contextmanager
def read_csv(path: Path, columns: Columns) -> Iterator[RawData]:
    with _arrow() as arrow, arrow.input_stream(path) as head, arrow.input_stream(path) as stream:
        from canter.datasets.formats.rows import gather

        check_size(path.stat().st_size // 4)  # a number takes about four times the room as text
        text = head.read(HEAD_BYTES)
        offset, separator, names, roles = _find_header(text, columns)
        found = _nothing_yet("CSV", unused(names, roles), columns)
        if not text[offset:].strip():
            raise DataError("it has a header, but no rows.")
        stream.read(offset)
        # Arrow reads 32 blocks ahead, so they are small, but a row must fit into one.
        block = min(max(256 * max(map(len, text.splitlines())), 2**19), 4 * HEAD_BYTES)
        batches = arrow.csv.open_csv(
            stream,
            arrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=block),
            arrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, invalid_row_handler=_skip_if_blank
            ),
            arrow.csv.ConvertOptions(
                include_columns=_all(roles), column_types=dict.fromkeys(_all(roles), arrow.string())
            ),
        )
        # A comma can mark decimals only where no number has a point.
        decimal_comma = separator != "," and not re.search(rb"\d\.\d", text[offset:])
        gather(batches, roles, found, decimal_comma)
    yield found


def _nothing_yet(name: str, left: list[str], columns: Columns) -> RawData:
    return RawData(name, {}, unused=left, notes=near_misses(left, columns))


def _all(roles: dict[str, list[str]]) -> list[str]:
    return list(dict.fromkeys(name for names in roles.values() for name in names))


def _skip_if_blank(row: Any) -> str:
    return "error" if row.text.strip(SEPARATORS + "\x1a") else "skip"


def _find_header(head: bytes, columns: Columns) -> tuple[int, str, list[str], dict[str, list[str]]]:
    """Return where the rows begin, the separator, the names and their roles."""
    if b"\0" in head:
        raise DataError("it is in no format that Canter reads. If it is CSV, save it as UTF-8.")
    offset, widest, refusal = 0, 0.0, DataError("it is empty.")
    for line in head.splitlines(keepends=True)[:HEAD_LINES]:
        offset += len(line)
        text = line.decode("utf-8-sig", "replace")[: csv.field_size_limit()].rstrip("\r\n")
        separator = max(SEPARATORS[:-1], key=text.count)
        separator = separator if separator in text else " "
        names = next(csv.reader([text], delimiter=separator), [])
        try:
            return offset, separator, names, assign(names, columns, in_table=True)
        except DataError as error:
            # The line with the most words is the likeliest header, and so the one to blame.
            words = sum(name.strip()[:1].isalpha() for name in names) + 0.5 * (separator != " ")
            if text.strip() and (words > widest or not widest):
                widest, refusal = max(words, 0.1), error
    raise refusal
