"""Crawl-dated news for the corpus: forecast-news for the days that it has, and CC-NEWS for later ones."""
