MODEL (
  name marts.daily_revenue,
  description 'Revenue and margin by day and category.',
  owner finance,
  kind INCREMENTAL_BY_TIME_RANGE (time_column order_date),
  cron '@daily',
  grain (order_date, category),
  audits (
    unique_combination_of_columns(columns := (order_date, category)),
    healthy_margin(share := 0.3)
  )
);

SELECT
  ordered_at::DATE AS order_date,
  category::TEXT AS category,
  COUNT(*)::INT AS orders,
  SUM(revenue)::DECIMAL(12, 2) AS revenue,
  SUM(margin)::DECIMAL(12, 2) AS margin
FROM staging.sales
WHERE ordered_at BETWEEN @start_ts AND @end_ts
GROUP BY 1, 2
