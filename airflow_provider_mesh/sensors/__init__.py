"""The sensors for a model's audits, and for a model that another DAG waits for."""
