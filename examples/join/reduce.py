"""Print each dish's servings, which arrive in order of date, with a running total."""

import sys
from itertools import groupby

records = (line.rstrip("\n").split("\t") for line in sys.stdin)
for _, group in groupby(records, key=lambda record: record[0]):
    name, total = None, 0
    for _, table, *fields in group:
        if table == "0":
            name = fields[0]
        elif name is None:
            print("reporter:counter:join,unknown dishes,1", file=sys.stderr)
        else:
            date, portions = fields
            total += int(portions)
            print(name, date, portions, total, sep="\t")
