"""Builds, chooses and splits cases."""
