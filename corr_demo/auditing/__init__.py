"""Finds problems in a gallery that its owner should look at."""
