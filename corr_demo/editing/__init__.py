"""Changing a gallery photo by photo: the edits, saving them, and the refit that follows."""
