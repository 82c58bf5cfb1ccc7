// Functions of every kind, for the compiler to inline. Each writes to `sink`, so that it leaves code behind.
extern volatile int sink;

static inline int in_every_unit(int n) { return sink += n; }
inline int shared(int n) { return sink ^= in_every_unit(n); }
int both_ways(int n);
int elsewhere(int n);

namespace geometry {
struct Box {
    explicit Box(int side) : side(side) { sink += side; }
    ~Box() { sink -= side; }
    int area() const { return sink += side * side; }
    int side;
};

template <class T, int N>
struct Row {
    T first(T fallback) const { return sink += N + fallback; }
};

template <class T>
T doubled(T value) { return sink += 2 * value; }
}  // namespace geometry

template <class Work>
__attribute__((noinline)) int repeat(int count, Work work) {
    for (int i = 0; i < count; ++i) work(i);
    return sink;
}
