"""What is checked before a model runs: its types, the linter's rules and its unit tests."""
