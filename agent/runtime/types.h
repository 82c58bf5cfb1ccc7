/* The agent's slow paths. Frida's C compiler builds them, and the code is then copied into a mapping of our
   own, so it may use no imports, globals, string constants, floating point or struct copies; nor, for the sake
   of 32-bit programs, 64-bit multiplication, division or variable shifts. It runs on the program's stack, so
   frames stay small. */

typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

#if WORD_SIZE == 8
typedef u64 word;
typedef i64 signed_word;
#define WORD(name) word name
#define POINTER(type, name) type *name
#else
typedef u32 word;
typedef int signed_word;
#define WORD(name) word name; u32 name##_high
#define POINTER(type, name) type *name; u32 name##_high
#endif

typedef struct Pace Pace;
typedef struct Histogram Histogram;
typedef struct LineSlots LineSlots;
typedef struct SiteCount SiteCount;
typedef struct StrayCount StrayCount;
typedef struct SiteTable SiteTable;
typedef struct FunctionSlots FunctionSlots;
typedef struct Frame Frame;
typedef struct Node Node;
typedef struct Seed Seed;
typedef struct SlowCall SlowCall;
typedef struct Record Record;
typedef struct Event Event;
typedef struct Thread Thread;
typedef struct LoggedLibrary LoggedLibrary;
typedef struct Shared Shared;
typedef struct Costs Costs;
typedef struct Module Module;
typedef struct Process Process;
typedef struct Windows Windows;
typedef struct Request Request;
typedef Node *NodeLink;

#define AT(type, base, offset) ((type *)((char *)(base) + (offset)))

/* With last_code, this marks what is copied. */
void first_code(void) {}

static u64 read_tsc(void) {
    union { u64 whole; u32 half[2]; } tick;
    __asm__ volatile("rdtsc" : "=a"(tick.half[0]), "=d"(tick.half[1]));
    return tick.whole;
}

static word fetch_add(volatile word *place, word amount) {
    __asm__ volatile("lock; xadd %0, (%2)" : "=a"(amount) : "0"(amount), "c"(place) : "memory");
    return amount;
}

static int replace(volatile void *place, word expected, word value) {
    word found;
    __asm__ volatile("lock; cmpxchg %2, (%3)" : "=a"(found) : "0"(expected), "d"(value), "c"(place) : "memory");
    return found == expected;
}
