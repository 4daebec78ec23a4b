"""Each module measures one group of the table's rows."""
