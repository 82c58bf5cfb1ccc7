"""Call stacks from unwind tables, worked out from outside the process. The stack is never scanned."""
