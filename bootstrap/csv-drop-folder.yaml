# Loads each table with the columns id, customer and amount that is put into drop/.
# The file then goes to drop/done, or to drop/failed if a row was refused: see `wishbone failed list`.
name: csv-drop-folder

protocols:
  orders:
    protocol: csv
    arguments:
      types: {id: int, amount: float}

modules:
  watch:
    module: input.watch
    arguments:
      path: drop
      patterns: "*.csv"
      ignore_case: true
      existing: true

  rows:
    module: process.read
    protocol: orders
    arguments: {folder: drop, done: drop/done, failed: drop/failed}

  # With the key, a corrected file can simply be dropped again.
  store:
    module: output.sql
    arguments:
      url: sqlite:///orders.db
      setup:
        - CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, customer TEXT NOT NULL, amount REAL)
      table: orders
      key: id
      on_conflict: update

routingtable:
  - watch.outbox -> rows.inbox
  - rows.outbox  -> store.inbox
