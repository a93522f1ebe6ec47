"""Loads orders from CSV files into SQLite: `python etl.py orders.csv`, or in a router with etl.yaml."""

import csv
import sqlite3
import sys
from contextlib import closing

from wishbone import Flow, Skip, send, threaded


def rows(path):
    with open(path, newline="", encoding="utf-8-sig") as file:
        yield from csv.DictReader(file)


def to_order(row):
    try:
        return {"id": int(row["id"]), "customer": row["customer"].strip(), "cents": round(float(row["amount"]) * 100)}
    except (AttributeError, TypeError, ValueError, OverflowError):
        send("rejected", row)
        raise Skip from None


@threaded
def store(order):
    with closing(sqlite3.connect("orders.db")) as database, database:
        database.execute("CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, customer TEXT, cents INTEGER)")
        database.execute("INSERT OR REPLACE INTO orders VALUES (:id, :customer, :cents)", order)


flow = Flow("orders").each(rows).then(to_order).tap(store)

if __name__ == "__main__":
    flow.run(sys.argv[1], rejected=lambda row: print("Rejected:", row))
    print("Stored", flow.step("store").calls)
