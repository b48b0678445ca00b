"""What all the adapters share: HTTP, paging, archives, and keeping track of what is stored."""
