"""Reading a Parquet file into raw columns. Row numbers take the place of line numbers."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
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
from streameval.files.cells import describer_of, first_events_of, from_typed
from streameval.files.header import choose_columns, shown_columns
from streameval.files.opener import OpenFile


def read_parquet(
    source: OpenFile, fields: Fields, advance: Callable[[int], None]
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
            for raw in _batches(table, fields):
                advance(size * len(raw.origins) // max(1, table.metadata.num_rows))
                yield raw
        except (pa.ArrowException, OSError, UnicodeError, OverflowError) as error:
            cause = " ".join(str(error).split())[:200]
            if isinstance(error, MemoryError) or "bad_alloc" in cause:
                raise MemoryError from None
            raise UsageError(f"the Parquet data is damaged or cut short ({cause})") from None


def _batches(table: parquet.ParquetFile, fields: Fields) -> Iterator[RawColumns]:
    every = table.schema_arrow.names
    try:
        paths, shown = choose_columns(every, fields), shown_columns(every, fields)
    except MisreadError as error:
        head = table.iter_batches(FIRST_EVENTS, columns=every[:MOST_COLUMNS], use_threads=False)
        error.samples = [Sample(first_events_of(batch)) for batch in islice(head, 1)]
        raise
    first, names = 1, sorted({path[0] for path in (*paths.values(), *shown.values())})
    for batch in table.iter_batches(BATCH_SIZE, columns=names, use_threads=False):
        columns = {name: from_typed(name, batch[at[0]], at[1:]) for name, at in paths.items()}
        raw = RawColumns(columns, np.arange(first, first + len(batch)))
        raw.describer = describer_of(
            raw.origins, {n: (batch[at[0]], at[1:]) for n, at in shown.items()}
        )
        combine_columns(raw)
        rows = first_events_of(batch[:FIRST_EVENTS]) if first == 1 else [{}]
        raw.first_events = [dict.fromkeys(every, "") | row for row in rows]
        first += len(batch)
        yield raw
