"""Draws results and puts them into words. The page and the figures are drawn from the same layout."""
