"""Decides what a run is to do."""
