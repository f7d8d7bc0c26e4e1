"""Adds history from elsewhere to the archive: users' own files, public data sets and documents.

A user's file goes from `user_files` through `readers/` (a `Grid` of text) and `sheet` (our columns, typed and checked)
to `questions`, `forecasts` or `snapshots`. Each of those plans a `Change`, which is stored whole or not at all.
"""
