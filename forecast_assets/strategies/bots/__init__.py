"""Forecasters that are other programs: what they are sent, how they are run, and how their answers are read."""
