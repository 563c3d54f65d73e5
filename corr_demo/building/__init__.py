"""Building a gallery on disk from labelled photos, or bringing one up to date."""
