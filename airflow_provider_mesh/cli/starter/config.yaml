project: starter

gateways:
  local:
    connection:
      type: duckdb
      database: warehouse.duckdb

model_defaults:
  dialect: duckdb
  start: 2024-01-01
