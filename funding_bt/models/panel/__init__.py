"""Models that learn across contracts: what they are shown, and the built-in ones."""
