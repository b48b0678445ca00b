"""How a venue turns premiums into a funding rate, and how it names its contracts."""
