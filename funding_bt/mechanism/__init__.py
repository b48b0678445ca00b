"""How a venue turns premiums into a rate, and what that does to a predictive law."""
