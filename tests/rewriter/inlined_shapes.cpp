// Lambdas, instances of one template, and inlined code that an exception passes.
#define HOST __attribute__((noinline))
#ifdef __OPTIMIZE__
#define INLINED inline __attribute__((always_inline))
#else
#define INLINED inline
#endif

int total, turns = 100;

HOST void note(int value) { total += value; }

HOST void may_throw(int value) {
    if (value % 10 == 0)
        throw value;
}

template <int step> INLINED void instance(int value) {
    if (value % step)
        note(value);
}

template <class Visit> HOST void each(Visit visit) {
    for (int i = 0; i < turns; i++)
        visit(i);
}

struct Guard {
    int value;
    ~Guard() { note(value); }
};

INLINED void unwound(int value) {
    Guard guard{value};
    may_throw(value);
}

INLINED void catching(int value) {
    try {
        may_throw(value);
    } catch (int) {
        note(1);
    }
    note(value);
}

HOST void exceptions() {
    for (int i = 0; i < turns; i++) {
        catching(i);
        try {
            unwound(i);
        } catch (int) {
        }
    }
}

int main() {
    for (int i = 0; i < turns; i++) {
        instance<3>(i);
        if (i % 4 == 0)
            instance<5>(i);
    }
    each([](int value) { if (value % 3) note(value); note(2); });
    exceptions();
}
