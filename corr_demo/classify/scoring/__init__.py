"""Scoring candidates by their patches: pure batched tensor functions, on any device."""
