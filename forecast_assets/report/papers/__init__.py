"""The papers' analyses, as sections of the HTML report and as tables for the terminal."""
