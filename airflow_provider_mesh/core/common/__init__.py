"""What every layer uses: errors, logging, graphs and time. Nothing here imports sqlglot."""
