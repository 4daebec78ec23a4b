"""Turns a model's source into SQL that can run."""
