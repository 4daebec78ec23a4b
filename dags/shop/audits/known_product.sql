AUDIT (name known_product);

SELECT *
FROM @this_model
WHERE product_id NOT IN (SELECT product_id FROM raw.products)
