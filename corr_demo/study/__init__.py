"""Measuring and training."""
