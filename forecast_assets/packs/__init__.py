"""Backtest packs: an archive in one zip file or folder, written for sharing and restored elsewhere."""
