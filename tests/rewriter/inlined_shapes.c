// Each function but the hosts is inlined in one shape that an optimiser makes of calls.
#define HOST __attribute__((noinline))
#ifdef __OPTIMIZE__
#define INLINED static inline __attribute__((always_inline))
#else
#define INLINED static
#endif

int numbers[1000], doubled[1000], total, turns = 1000;

HOST void note(int value) { total += value; }
HOST void warn(int value) { total ^= value; }

INLINED void in_a_loop(int value) {
    if (value % 3)
        note(value);
}

INLINED void nested(int value) {
    if (value & 4)
        warn(value);
}

INLINED void on_one_line(int value) { note(value); if (value % 7 > 2) nested(total); warn(1); }

INLINED void with_a_loop(int count) {
    do
        note(count);
    while (--count > 0);
}

INLINED int loop_condition(int at) {
    note(at);
    return numbers[at] < 90;
}

INLINED void with_a_switch(int value) {
    switch (value & 7) {
    case 0: note(3); break;
    case 1: warn(5); break;
    case 2: total += 7; break;
    case 3: total *= 3; break;
    case 4: total -= value; break;
    case 5: numbers[999]++; break;
    }
}

INLINED void in_a_switch(int value) {
    if (value > 50)
        warn(value);
    note(2);
}

INLINED void never_reached(int value) {
    if (value & 2)
        warn(value);
}

INLINED int vectorised(int value) {
    return (value * 5 + 3) ^ (value >> 2) ^ (value << 7);
}

INLINED void unrolled(int value) {
    doubled[value] = total = (total * 31 + value) ^ (total >> 3);
}

// Its load becomes an operand of the caller's comparison.
INLINED int without_code(const int *value) {
    return *value;
}

INLINED void before_a_label(int value) {
    note(value);
    note(total);
}

// gcc inlines the test, and leaves the rest in a part.
static void split(int value) {
    if (__builtin_expect(value % 10, 1))
        return;
#define WORK note(value), warn(value + total), note(total), warn(value * total)
    WORK, WORK, WORK, WORK, WORK, WORK;
}

HOST void loops(void) {
    for (int i = 0; i < turns; i++) {
        in_a_loop(i);
        if (numbers[i] > 70)
            on_one_line(i);
        if (numbers[i] < 0)
            never_reached(i);
    }
    for (int i = 0; i < turns / 100; i++) {
        warn(i);
        with_a_loop(i);
    }
    for (int at = 0; loop_condition(at); at++)
        ;
}

HOST void switches(void) {
    for (int i = 0; i < turns; i++)
        switch (numbers[i] % 6) {
        case 0: note(1); break;
        case 1: in_a_switch(numbers[i]); break;
        case 2: with_a_switch(i); break;
        case 3: total++; break;
        case 4: total <<= 1; break;
        }
}

HOST void vectors(void) {
    for (int i = 0; i < 1000; i++)
        doubled[i] = vectorised(numbers[i]);
}

HOST void unrolling(int count) {
#pragma GCC unroll 4
    for (int i = 0; i < count; i++)
        unrolled(i);
}

HOST void compares(const int *value) {
    if (without_code(value) > 5)
        note(1);
}

// The branches' additions become one, which has no line and follows the copy.
HOST void merges(int value) {
    if (value % 4 == 1) {
        note(7);
        total += 3;
    } else if (value % 4 == 2) {
        warn(7);
        return;
    } else {
        before_a_label(value);
        total += 3;
    }
    warn(3);
}

HOST void splits(void) {
    for (int i = 0; i < turns; i++)
        split(i);
}

HOST void splits_again(int value) {
    split(value);
    split(value + 5);
}

int main(void) {
    for (int i = 0; i < turns; i++)
        numbers[i] = i * 7 % 100;
    loops();
    switches();
    vectors();
    unrolling(turns - 1);
    for (int i = 0; i < turns; i++) {
        compares(numbers + i);
        merges(i);
    }
    splits();
    splits_again(turns - 5);
    return 0;
}
