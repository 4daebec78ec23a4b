MODEL (
  name raw.orders,
  description 'Stands in for the checkout feed: an order every ten minutes, one in twenty arriving up to 36 hours late.',
  owner checkout,
  kind VIEW,
  cron '@hourly',
  grain order_id
);

WITH slots AS (
  SELECT FLOOR(EPOCH(CURRENT_TIMESTAMP) / 600)::BIGINT - n AS order_id
  FROM RANGE(14400) AS numbers(n)
), orders AS (
  SELECT
    order_id,
    MAKE_TIMESTAMP(order_id * 600000000) AS ordered_at,
    CASE WHEN order_id % 20 = 0 THEN HASH(order_id, 'delay') % 36 + 1 ELSE 0 END::INT AS hours_late,
    (HASH(order_id, 'customer') % 200 + 1)::INT AS customer_id,
    (HASH(order_id, 'product') % 8 + 1)::INT AS product_id,
    (HASH(order_id, 'quantity') % 3 + 1)::INT AS quantity
  FROM slots
), feed AS (
  -- While a table named bad_batch exists, recent amounts come in cents. `make demo-break` creates it.
  SELECT COUNT(*) > 0 AS is_broken, CURRENT_TIMESTAMP AT TIME ZONE 'UTC' AS read_at
  FROM DUCKDB_TABLES()
  WHERE table_name = 'bad_batch'
)
SELECT
  o.order_id,
  o.ordered_at,
  o.ordered_at + TO_HOURS(o.hours_late) AS received_at,
  o.customer_id,
  o.product_id,
  o.quantity,
  o.quantity * p.price * CASE
    WHEN feed.is_broken AND o.ordered_at > feed.read_at - INTERVAL 3 HOUR THEN 100
    ELSE 1
  END AS amount
FROM orders AS o
JOIN raw.products AS p ON p.product_id = o.product_id
CROSS JOIN feed
WHERE o.ordered_at + TO_HOURS(o.hours_late) <= feed.read_at
