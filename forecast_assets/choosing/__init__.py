"""Which cases and which versions a user means: --where, --split and name@version, for runs and for results alike."""
