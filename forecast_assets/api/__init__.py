"""One function for each use case. The command and the Python interface both call these."""
