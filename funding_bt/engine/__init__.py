"""Making forecasts: settings, origins, pooling, predicting, and the runner that joins them."""
