"""The three papers' experiments, and the analyses of their results."""
