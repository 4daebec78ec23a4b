MODEL (
  name marts.monthly_revenue,
  description 'Revenue and margin of each closed month.',
  owner finance,
  kind INCREMENTAL_BY_TIME_RANGE (time_column order_month),
  cron '@monthly',
  start '35 days ago',
  grain order_month
);

SELECT
  DATE_TRUNC('month', order_date)::DATE AS order_month,
  SUM(orders)::INT AS orders,
  SUM(revenue)::DECIMAL(12, 2) AS revenue,
  SUM(margin)::DECIMAL(12, 2) AS margin
FROM marts.daily_revenue
WHERE order_date BETWEEN @start_date AND @end_date
GROUP BY 1
