"""Tag each row with its table, so that a dish sorts ahead of its servings."""

import os
import sys

is_dish = os.path.basename(os.environ["mapreduce_map_input_file"]) == "dishes.tsv"
for line in sys.stdin:
    dish, rest = line.rstrip("\n").split("\t", 1)
    print(dish, 0 if is_dish else 1, rest, sep="\t")
