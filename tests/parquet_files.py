"""Parquet files for tests, which pyarrow writes."""

import io

import pyarrow as pa
import pyarrow.parquet as pq


def parquet_bytes(columns, **options):
    """`columns` is a table or a dictionary, and the options are those of write_table."""
    stream = io.BytesIO()
    pq.write_table(pa.table(columns), stream, **options)
    return stream.getvalue()
