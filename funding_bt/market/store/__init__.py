"""The store: a folder of Parquet files that keeps fetched and imported data between runs."""
