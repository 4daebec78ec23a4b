"""Pure time arithmetic. The current time is always an argument."""
