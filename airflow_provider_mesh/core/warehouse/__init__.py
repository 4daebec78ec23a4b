"""The databases that hold models. Each is one adapter: a `Connection` for its settings, and a `Warehouse`."""
