"""The kinds of plot. Making a `Plot` only describes it: matplotlib is imported when one is drawn."""
