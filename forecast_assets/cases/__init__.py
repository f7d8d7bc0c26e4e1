"""Builds, chooses, splits and loads cases."""
