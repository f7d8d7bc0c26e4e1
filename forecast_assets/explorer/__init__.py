"""The explorer: a read-only web app over the archive, made of the same blocks as the report."""
