MODEL (
  name raw.customer_updates,
  description 'Stands in for the change log of the customer accounts: one update an hour.',
  owner accounts,
  kind VIEW,
  grain update_id
);

WITH slots AS (
  SELECT FLOOR(EPOCH(CURRENT_TIMESTAMP) / 3600)::BIGINT - n AS update_id
  FROM RANGE(2400) AS numbers(n)
)
SELECT
  update_id,
  MAKE_TIMESTAMP(update_id * 3600000000) AS updated_at,
  (update_id % 200 + 1)::INT AS customer_id,
  'Customer' || (update_id % 200 + 1)::TEXT || '@example.com' AS email,
  CASE update_id % 4 WHEN 0 THEN 'de' WHEN 1 THEN 'fr' WHEN 2 THEN 'nl' ELSE 'ie' END AS country,
  CASE WHEN HASH(update_id, 'tier') % 5 = 0 THEN 'subscriber' ELSE 'standard' END AS tier
FROM slots
