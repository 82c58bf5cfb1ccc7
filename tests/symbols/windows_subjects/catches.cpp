// Catch blocks, cleanups, and code that only a catch block leads to. Needs no C runtime.
#define KEEP __attribute__((noinline))
volatile int sink;

struct Guard {
    KEEP ~Guard() { sink = sink + 1; }
};

KEEP void Fail(int kind) {
    if (kind == 1) throw 1;
    if (kind == 2) throw "two";
}

KEEP int Catches(int kind) {
    try {
        Guard guard;
        Fail(kind);
        return 0;
    } catch (int) {
        try {
            Fail(kind + 1);
            return 3;
        } catch (...) {
            sink = 4;
        }
        sink = 5;
    } catch (const char*) {
        sink = 6;
    }
    sink = sink * 7;
    return 8;
}

#ifdef _MSC_VER
KEEP int Excepts(int kind) {
    __try {
        __try {
            Fail(kind);
        } __finally {
            sink = 9;
        }
        return 0;
    } __except (sink != 99) {
        sink = 10;
    }
    return 11;
}

// Overloads, whose funclets only the exception tables tell apart.
KEEP int Excepts(long kind) {
    __try {
        Fail(kind);
        return 0;
    } __except (sink != 12) {
        return 13;
    }
}

extern "C" int start() { return Catches(1) + Excepts(1) + Excepts(1L) - (8 + 11 + 13); }
// The runtime's vtable for type_info, of which only the address is used.
extern const void* const type_info_vtable asm("??_7type_info@@6B@") = nullptr;
#else
int main() { return Catches(1) - 8; }
#endif
