"""Human-AI teams: the AI decides where it is confident, and a person judges the rest (appendices E to G, M)."""
