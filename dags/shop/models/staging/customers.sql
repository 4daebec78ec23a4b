MODEL (
  name staging.customers,
  description 'The latest state of each customer.',
  owner accounts,
  kind INCREMENTAL_BY_UNIQUE_KEY (unique_key customer_id),
  cron '@daily',
  grain customer_id,
  audits (
    accepted_values(column := tier, is_in := ('standard', 'subscriber')),
    valid_email_non_blocking(column := email)
  )
);

SELECT
  customer_id::INT AS customer_id,
  LOWER(ARG_MAX(email, update_id))::TEXT AS email,
  UPPER(ARG_MAX(country, update_id))::TEXT AS country,
  ARG_MAX(tier, update_id)::TEXT AS tier,
  MAX(updated_at)::TIMESTAMP AS last_updated_at
FROM raw.customer_updates
WHERE updated_at BETWEEN @start_ts AND @end_ts
GROUP BY 1
