"""Runs forecasters on settled cases and on open ones, under a cap."""
