"""The method: candidates, pairs, scores and class probabilities, and fitting them. It knows no files."""
