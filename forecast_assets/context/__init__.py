"""Evidence for cases: daily snapshots from the live web, the searchable corpus, and explanations of outcomes."""
