"""Imports documents into the corpus: from tables, WARC files and Wikipedia."""
