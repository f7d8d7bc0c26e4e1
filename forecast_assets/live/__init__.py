"""Forecasts of open questions: which are asked, the run itself, and the files that tournaments take."""
