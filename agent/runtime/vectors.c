/* Our own code leaves the vector and x87 registers alone, but the system's functions may not, and a probe
   calls them while those registers hold the program's arguments. */

#define VECTOR_STATE_BYTES 1664 /* up to the high halves of zmm0-15 */
#define VECTOR_COMPONENTS 0x67

typedef struct { word space[(VECTOR_STATE_BYTES + 64) / WORD_SIZE]; } VectorState;

static word *aligned_state(VectorState *state) { return (word *)(((word)state + 63) & ~(word)63); }

static word has_xsave(void) {
    u32 features, leaf;
    __asm__ volatile("cpuid" : "=c"(features), "=a"(leaf) : "1"(1) : "edx", "ebx");
    return features >> 27 & 1;
}

static void save_vectors(Process *process, VectorState *state) {
    word *area = aligned_state(state), index;
    for (index = 512 / WORD_SIZE; index < 576 / WORD_SIZE; index++) area[index] = 0;
    if (process->has_xsave) /* xsave [cx] */
        __asm__ volatile(".byte 0x0f, 0xae, 0x21" : : "c"(area), "a"(VECTOR_COMPONENTS), "d"(0) : "memory");
    else /* fxsave [cx] */
        __asm__ volatile(".byte 0x0f, 0xae, 0x01" : : "c"(area) : "memory");
}

static void restore_vectors(Process *process, VectorState *state) {
    word *area = aligned_state(state);
    if (process->has_xsave) /* xrstor [cx] */
        __asm__ volatile(".byte 0x0f, 0xae, 0x29" : : "c"(area), "a"(VECTOR_COMPONENTS), "d"(0) : "memory");
    else /* fxrstor [cx] */
        __asm__ volatile(".byte 0x0f, 0xae, 0x09" : : "c"(area) : "memory");
}
