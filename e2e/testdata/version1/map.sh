#!/bin/sh
# Marks each line with who mapped it. The owner's own slot is slow enough to be interrupted.
while read -r line; do
	echo "$line $POTLUCK_VOLUNTEER"
	[ "$POTLUCK_VOLUNTEER" != local ] || sleep 0.1
done
