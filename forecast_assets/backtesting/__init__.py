"""Builds cases, decides who answers which, and runs them."""
