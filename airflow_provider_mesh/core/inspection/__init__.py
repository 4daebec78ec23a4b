"""Questions about a project or an environment, answered as plain data. Nothing here writes to the warehouse."""
