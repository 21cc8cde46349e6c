"""Reading a Parquet file into raw columns. Row numbers take the place of line numbers."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from datetime import UTC, tzinfo
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from streameval.decode.combine import combine_columns
from streameval.decode.fields import Fields
from streameval.decode.suggest import FIRST_EVENTS, MOST_COLUMNS, MisreadError, Sample
from streameval.errors import UsageError
from streameval.events.events import BATCH_SIZE
from streameval.events.raw import RawColumns
from streameval.files.cells import describer_of, first_events_of, from_typed, whole_rows_of
from streameval.files.header import choose_columns, shown_columns, unique_names
from streameval.files.opener import OpenFile


def read_parquet(
    source: OpenFile, fields: Fields, advance: Callable[[int], None], zone: tzinfo = UTC
) -> Iterator[RawColumns]:
    with ExitStack() as stack:
        if file := source.seekable:
            size = file.seek(0, os.SEEK_END)
        else:  # Parquet's index is at the end, so a gzipped file is unpacked to disk first.
            file, size = stack.enter_context(tempfile.TemporaryFile()), 0
            shutil.copyfileobj(source.stream, file)
        try:
            table = parquet.ParquetFile(
                file, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
            )
            for raw in _batches(table, fields, zone):
                advance(size * len(raw.origins) // max(1, table.metadata.num_rows))
                yield raw
        except (pa.ArrowException, OSError, UnicodeError, OverflowError) as error:
            cause = " ".join(str(error).split())[:200]
            if isinstance(error, MemoryError) or "bad_alloc" in cause:
                raise MemoryError from None
            raise UsageError(f"the Parquet data is damaged or cut short ({cause})") from None


def _batches(table: parquet.ParquetFile, fields: Fields, zone: tzinfo) -> Iterator[RawColumns]:
    if zone is not UTC and any(column.physical_type == "INT96" for column in table.schema):
        zone = UTC  # Spark and Hive write instants in this type, which Arrow gives without a zone.
    names = table.schema_arrow.names
    try:
        chosen, shown = choose_columns(names, fields), shown_columns(names, fields)
    except MisreadError as error:  # flags are suggested from the first rows
        head = table.iter_batches(FIRST_EVENTS, columns=names[:MOST_COLUMNS], use_threads=False)
        error.samples = [Sample(first_events_of(batch)) for batch in islice(head, 1)]
        raise
    used = {names[number]: number for number, _ in (*chosen.values(), *shown.values())}
    first_row = 1
    loaded = None if fields.whole else sorted(used)
    for batch in table.iter_batches(BATCH_SIZE, columns=loaded, use_threads=False):
        arrays = {number: batch[name] for name, number in used.items()}
        columns = {
            name: from_typed(name, arrays[at], keys, zone) for name, (at, keys) in chosen.items()
        }
        raw = RawColumns(columns, np.arange(first_row, first_row + len(batch)))
        raw.describer = describer_of(raw.origins, arrays, shown)
        if fields.whole:
            every = {name: batch.column(number) for number, name in unique_names(names).items()}
            raw.whole_rows = partial(whole_rows_of, every)
        combine_columns(raw)
        rows = first_events_of(batch[:FIRST_EVENTS]) if first_row == 1 else [{}]
        raw.first_events = [dict.fromkeys(names, "") | row for row in rows]
        first_row += len(batch)
        yield raw
