"""How right, and how honest, a gallery's answers are on labelled test photos."""
