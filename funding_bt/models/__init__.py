"""The forecasting models, with a module or folder for each family, and their registry."""
