MODEL (
  name example.raw_orders,
  kind SEED (path '../seeds/orders.csv'),
  columns (id INT, item TEXT, quantity INT, ordered_on DATE)
);
