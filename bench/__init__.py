"""Runs flake, heap and DuckDB side by side. Start it with "make bench"."""
