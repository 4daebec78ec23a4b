"""The model kinds. A new one is a subclass of `Kind` in a file of its own, which is then registered."""
