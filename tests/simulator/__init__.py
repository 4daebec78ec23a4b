"""Plays a few weeks of a random project's life, and checks the promises after each command. See README.md."""
