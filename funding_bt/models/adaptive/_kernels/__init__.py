"""The compiled loops of `adaptive`. They only fill arrays that they are given."""
