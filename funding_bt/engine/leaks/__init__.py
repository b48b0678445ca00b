"""Finding models that look past their origins, and taking their forecasts out of a run."""
