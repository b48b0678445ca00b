"""Getting validated market data: from files, the store, a venue or the simulator."""
