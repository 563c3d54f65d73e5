"""Decode photos, convert their colours, and map coordinates in them."""
