"""Events, and their routing to channels."""
