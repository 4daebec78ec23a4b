MODEL (
  name staging.sales,
  description 'Orders with their category and margin.',
  owner analytics,
  kind VIEW,
  cron '@hourly',
  grain order_id
);

SELECT
  o.order_id,
  o.ordered_at,
  o.customer_id,
  p.category,
  o.amount AS revenue,
  o.amount - o.quantity * p.cost AS margin
FROM staging.orders AS o
JOIN raw.products AS p ON p.product_id = o.product_id
