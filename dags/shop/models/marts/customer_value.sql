MODEL (
  name marts.customer_value,
  description 'What each customer has spent, and when they last ordered.',
  owner marketing,
  kind FULL,
  cron '@daily',
  grain customer_id,
  audits (number_of_rows(threshold := 100))
);

SELECT
  c.customer_id,
  c.country,
  c.tier,
  COUNT(s.order_id)::INT AS orders,
  COALESCE(SUM(s.revenue), 0)::DECIMAL(12, 2) AS revenue,
  MAX(s.ordered_at) AS last_ordered_at
FROM staging.customers AS c
LEFT JOIN staging.sales AS s ON s.customer_id = c.customer_id
GROUP BY 1, 2, 3
