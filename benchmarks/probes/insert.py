"""`insert.py WAREHOUSE SQL` runs statements with nothing around them."""

import sys

import duckdb

with duckdb.connect(sys.argv[1]) as connection:
    connection.execute(sys.argv[2])
