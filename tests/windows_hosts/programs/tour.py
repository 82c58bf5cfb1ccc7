"""Visits much of the interpreter, some of its extension modules, and a hardware fault that it catches."""

import collections
import ctypes
import decimal
import hashlib
import json
import re
import threading

for round_number in range(3):
    items = [(index * 7919 + round_number) % 10007 for index in range(5000)]
    items.sort()
    items.reverse()
    print(items.index(items[99]), sum(items[::7]))
print(json.loads(json.dumps({"a": [1, 2.5, None]})), re.sub(r"(\w+) (\w+)", r"\2 \1", "hello world"))
print(decimal.Decimal(2).sqrt(), hashlib.sha256(b"x").hexdigest(), f"{3**200:,}", "straße".upper().encode())
try:
    ctypes.string_at(8, 4)
except OSError as error:
    print(error)
thread = threading.Thread(target=lambda: print(collections.Counter("abracadabra").most_common(2)))
thread.start()
thread.join()
