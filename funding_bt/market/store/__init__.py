"""The store: Parquet files that only ever gain rows, unless told otherwise."""
