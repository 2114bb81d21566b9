"""Print each order's region and amount."""

import csv
import sys

with open(sys.stdin.fileno(), encoding="utf-8", newline="") as table:
    for row in csv.DictReader(table):
        print(row["region"], row["amount"], sep="\t")
