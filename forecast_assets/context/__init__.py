"""Web evidence: search, fetching, relevance, the snapshot pipelines and the leak audit."""
