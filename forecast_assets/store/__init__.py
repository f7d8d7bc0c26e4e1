"""The archive: table declarations, append-only Parquet files, and the SQL views over them."""
