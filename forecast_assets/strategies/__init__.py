"""Ways to turn a `Case` into a probability. Nothing here can reach the archive, where the outcomes are."""
