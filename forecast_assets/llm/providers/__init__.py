"""One attempt at a call, to a remote server or an embedded model."""
