"""Scorers, which find a query's candidates and score them by their patches. They run on any device."""
