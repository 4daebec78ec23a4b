MODEL (
  name raw.products,
  description 'The catalogue, with list price and unit cost.',
  owner merchandising,
  kind SEED (path '../../seeds/products.csv'),
  columns (product_id INT, name TEXT, category TEXT, price DECIMAL(10, 2), cost DECIMAL(10, 2)),
  grain product_id,
  audits (unique_values(columns := (product_id)))
);
