"""Tools that only maintainers and the paper's tables need."""
