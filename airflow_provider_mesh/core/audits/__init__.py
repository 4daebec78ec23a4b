"""Turns audits into SQL, and runs them."""
