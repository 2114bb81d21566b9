"""Print each word, in lower case, with the name of its file."""

import os
import re
import sys

name = os.path.basename(os.environ["mapreduce_map_input_file"])
for line in sys.stdin:
    for word in re.findall(r"\w+", line.lower()):
        print(word, name, sep="\t")
