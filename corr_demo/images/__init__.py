"""Decoding photos, their colours, and coordinates in them."""
