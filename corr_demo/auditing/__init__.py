"""Finding what an owner should look at in a gallery."""
