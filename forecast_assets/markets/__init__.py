"""Daily capture of the exchanges: one adapter per exchange behind one protocol, and what is done with their records."""
