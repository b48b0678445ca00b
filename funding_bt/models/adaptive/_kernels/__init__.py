"""The compiled loops of `adaptive`. Each has a plain twin in the tests."""
