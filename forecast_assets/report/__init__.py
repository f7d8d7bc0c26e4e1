"""The HTML report and its plots. It shows what the evaluation published, and tests nothing itself."""
