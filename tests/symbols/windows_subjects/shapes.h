// Inlined two levels deep, and never emitted.
static inline __attribute__((always_inline)) int Square(volatile int* value) {
    return *value * *value;  // in Square
}

static inline __attribute__((always_inline)) int Area(volatile int* side) {
    *side += 1;
    return Square(side);  // in Area
}

int Perimeter(int side);
int Twin(int value);
