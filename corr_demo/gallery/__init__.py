"""Storage: each photo's features and display copy, in memory or on disk, and the search among them."""
