MODEL (
  name marts.hourly_orders,
  description 'Orders and items an hour, for staffing the packing room.',
  owner fulfilment,
  kind INCREMENTAL_BY_TIME_RANGE (time_column order_hour),
  cron '@hourly',
  grain order_hour
);

SELECT
  DATE_TRUNC('hour', ordered_at)::TIMESTAMP AS order_hour,
  COUNT(*)::INT AS orders,
  SUM(quantity)::INT AS items
FROM staging.orders
WHERE ordered_at BETWEEN @start_ts AND @end_ts
GROUP BY 1
