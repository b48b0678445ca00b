"""Users' own models: what they are shown, what they may answer, and how they are found."""
