"""What forecasts would earn: the carry screen."""
