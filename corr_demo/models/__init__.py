"""From pixels to features: the networks, and the runtime that they run on."""
