"""Labelled photos, from folders, archives, tables, the Hub and Python's own objects."""
