"""What a model is: its definition, its kind and its audits."""
