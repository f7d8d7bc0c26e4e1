"""Experiments: the conditions and sample filters of the papers as presets, and those that users declare."""
