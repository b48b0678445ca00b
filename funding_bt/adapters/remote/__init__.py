"""What all venue adapters share: requests, budgets, retries, paging and archives."""
