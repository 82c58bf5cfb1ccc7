// Functions that a PDB's inline sites describe alike, or that share their code.
volatile int sink;

template <int N>
int unrolled() { return sink += N; }

template <class T>
T tripled(T value) { return sink += 3 * value; }

int braced(int n)
{
    return sink -= n;
}

int left(int n) { return sink ^= n; }
int right(int n) { return sink ^= n; }

int (*volatile kept[])(int) = {tripled<int>, braced, left, right};
int (*volatile kept_instance)() = unrolled<4>;

int main(int count, char**) {
    unrolled<8>();
    tripled(count);
    tripled<long long>(count);
    braced(count);
    left(count);
    right(count);
    return kept[count](kept_instance());
}
