"""Print each order's region and amount, from a table as spreadsheets and people write it."""

import csv
import sys
import unicodedata


def label(text: str) -> str:
    """Spell a name one way, whatever its case, spacing or Unicode form."""
    return unicodedata.normalize("NFKC", text).strip(" .").casefold()


with open(sys.stdin.fileno(), encoding="utf-8", newline="") as table:
    header = table.readline()
    delimiter = max(",;\t", key=header.count)
    columns = [label(name) for name in next(csv.reader([header], delimiter=delimiter, skipinitialspace=True))]
    if not {"region", "amount"} <= set(columns):
        sys.exit(f"the first line must name the columns region and amount, but it is {header!r}")
    for row in csv.DictReader(table, columns, restval="", delimiter=delimiter, skipinitialspace=True):
        if label(row["region"]) or row["amount"]:
            print(label(row["region"]), row["amount"].strip(), sep="\t")
