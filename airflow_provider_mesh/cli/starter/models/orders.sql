MODEL (
  name example.orders,
  kind INCREMENTAL_BY_TIME_RANGE (time_column ordered_on, lookback 2),
  grain id,
  audits (not_null(columns := (id, item)), positive(column := quantity))
);

SELECT id, item, quantity, ordered_on
FROM example.raw_orders
WHERE ordered_on BETWEEN @start_date AND @end_date
