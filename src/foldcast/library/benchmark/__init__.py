"""A library as a benchmark: its frozen splits, its files and their descriptions."""
