"""Aggregators, which turn ranked candidates into a probability for every class."""
