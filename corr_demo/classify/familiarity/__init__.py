"""Whether a photo is like the gallery's, and where it is not."""
