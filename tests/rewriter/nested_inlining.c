/* Instructions that belong to several lines at once: their own, and those that inlined them. */
static volatile int sink;

static inline void inner(int n) { sink += n; }
static inline void middle(int n) { inner(n); inner(n + 1); }
static inline void outer(int n) { middle(n); middle(n * 2); }

int main(int count, char **words) {
    outer(count);
    outer(count + 7);
    return 0;
}
