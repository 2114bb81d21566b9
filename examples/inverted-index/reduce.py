"""Print each word once, with the files that hold it."""

import sys
from itertools import groupby

records = (line.rstrip("\n").split("\t") for line in sys.stdin)
for word, group in groupby(records, key=lambda record: record[0]):
    print(word, *sorted({name for _, name in group}), sep="\t")
