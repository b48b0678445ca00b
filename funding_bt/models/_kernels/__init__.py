"""The compiled loops behind the models. Each has a plain twin in the tests."""
