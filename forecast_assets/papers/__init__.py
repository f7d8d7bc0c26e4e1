"""The three papers: their presets, analyses, tables and report sections."""
