"""Market data: its tables, their validation, the store and the simulator."""
