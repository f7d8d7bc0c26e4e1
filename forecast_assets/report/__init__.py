"""Results in words, tables and plots. It shows what the evaluation computed, and tests nothing itself.

A builder turns `Results` into blocks (`blocks.py`). A renderer turns blocks into plain text or Markdown (`text.py`),
HTML (`page.py`) or files for a paper (`publishing.py`). Only a renderer that draws a plot loads matplotlib.
"""
