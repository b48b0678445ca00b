"""What forecasts would earn: the policy, the ledger of a book, and today's carry table."""
