"""Keep the N commonest of the lines "WORD<tab>COUNT"; of equally common ones, the first by word."""

import heapq
import sys

records = (line.split(b"\t") for line in sys.stdin.buffer)
for negated, word in heapq.nsmallest(int(sys.argv[1]), ((-int(count), word) for word, count in records)):
    sys.stdout.buffer.write(b"%s\t%d\n" % (word, -negated))
