"""All that a build learns from a gallery's labels. It reads the shards, and runs no network."""
