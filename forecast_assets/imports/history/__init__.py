"""Rebuilds weekly cases from an exchange's own history."""
