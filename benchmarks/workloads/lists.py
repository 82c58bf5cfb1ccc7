"""List work for a profiled Python. The argument is the number of rounds; each sorts one list in place."""

import sys

print("start", flush=True)
for round_number in range(int(sys.argv[1])):
    items = [(index * 7919 + round_number) % 10007 for index in range(20000)]
    items.sort()
    items.extend(items[::3])
    items.reverse()
    print(round_number, items.index(5000), items.count(7), sum(items[:100]), flush=True)
