"""Measures how accurate and how well calibrated a gallery's answers are on labelled test photos."""
