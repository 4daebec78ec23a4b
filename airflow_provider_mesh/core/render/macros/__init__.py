"""The `@` macros and Jinja."""
