MODEL (
  name staging.orders,
  description 'One row an order. Each run reloads the last 48 hours, to pick up the orders that arrived late.',
  owner checkout,
  kind INCREMENTAL_BY_TIME_RANGE (time_column ordered_at, lookback 48),
  cron '@hourly',
  grain order_id,
  depends_on (raw.products),
  audits (
    not_null(columns := (order_id, customer_id, amount)),
    unique_values(columns := (order_id)),
    accepted_range(column := amount, min_v := 1, max_v := 300),
    known_product
  )
);

SELECT
  order_id::BIGINT AS order_id,
  ordered_at::TIMESTAMP AS ordered_at,
  received_at::TIMESTAMP AS received_at,
  customer_id::INT AS customer_id,
  product_id::INT AS product_id,
  quantity::INT AS quantity,
  amount::DECIMAL(10, 2) AS amount -- In euros
FROM raw.orders
WHERE ordered_at BETWEEN @start_ts AND @end_ts
