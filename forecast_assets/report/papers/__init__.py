"""The papers' sections of the HTML report."""
