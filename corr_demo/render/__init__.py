"""Pictures and words for an explanation. One layout feeds the page and the figures."""
