"""Add up each word's counts, which arrive next to each other."""

import sys
from itertools import groupby

records = (line.split(b"\t") for line in sys.stdin.buffer)
for word, group in groupby(records, key=lambda record: record[0]):
    total = sum(int(count) for _, count in group)
    sys.stdout.buffer.write(b"%s\t%d\n" % (word, total))
