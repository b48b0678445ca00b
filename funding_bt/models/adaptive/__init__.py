"""The `adaptive` model. Start with `model.py`; docs/adaptive.md explains the method."""
