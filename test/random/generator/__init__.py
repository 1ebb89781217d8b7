"""Seeded tables and queries for comparing flake with heap."""
