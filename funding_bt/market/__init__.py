"""Settlement and premium tables, their validation, and the simulator."""
