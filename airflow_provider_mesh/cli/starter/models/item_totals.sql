MODEL (
  name example.item_totals,
  kind FULL,
  grain item,
  audits (unique_values(columns := (item)))
);

SELECT item, SUM(quantity)::INT AS quantity
FROM example.orders
GROUP BY item
