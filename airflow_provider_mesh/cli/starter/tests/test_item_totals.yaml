test_sums_each_item:
  model: example.item_totals
  inputs:
    example.orders:
      - {item: tea, quantity: 2}
      - {item: tea, quantity: 1}
  outputs:
    query:
      - {item: tea, quantity: 3}
