"""Labelled photos with everything about them computed once: sources, building, storage and the Hub."""
