/* The system's side of the agent, on Linux. Raw system calls leave errno alone. */

#if WORD_SIZE == 8
enum { SYS_MUNMAP = 11, SYS_SIGPROCMASK = 14, SYS_MREMAP = 25, SYS_MADVISE = 28, SYS_NANOSLEEP = 35,
       SYS_GETPID = 39, SYS_SIGALTSTACK = 131, SYS_MUNLOCK = 150, SYS_PRCTL = 157, SYS_GETTID = 186,
       SYS_FUTEX = 202, SYS_CLOCK_GETTIME = 228, SYS_TGKILL = 234 };

static signed_word long_system_call(word number, word a, word b, word c, word d) {
    signed_word result;
    __asm__ volatile(".byte 0x49, 0x89, 0xca; syscall" /* mov r10, rcx */
                     : "=a"(result) : "0"(number), "D"(a), "S"(b), "d"(c), "c"(d) : "memory");
    return result;
}

static word thread_pointer(void) {
    word pointer;
    __asm__ volatile(".byte 0x64, 0x48, 0x8b, 0x04, 0x25; .long 0" : "=a"(pointer)); /* mov rax, fs:[0] */
    return pointer;
}

static u64 nanoseconds(word seconds) { return seconds * 1000000000; }
#else
enum { SYS_MUNMAP = 91, SYS_SIGPROCMASK = 175, SYS_MREMAP = 163, SYS_MADVISE = 219, SYS_NANOSLEEP = 162,
       SYS_GETPID = 20, SYS_SIGALTSTACK = 186, SYS_MUNLOCK = 151, SYS_PRCTL = 172, SYS_GETTID = 224,
       SYS_FUTEX = 240, SYS_CLOCK_GETTIME = 265, SYS_TGKILL = 270 };

static signed_word long_system_call(word number, word a, word b, word c, word d) {
    signed_word result;
    __asm__ volatile("int $0x80" : "=a"(result) : "0"(number), "b"(a), "c"(b), "d"(c), "S"(d) : "memory");
    return result;
}

static word thread_pointer(void) {
    word pointer;
    __asm__ volatile(".byte 0x65, 0xa1; .long 0" : "=a"(pointer)); /* mov eax, gs:[0] */
    return pointer;
}

static u64 nanoseconds(word seconds) {
    union { u64 whole; u32 half[2]; } product;
    __asm__ volatile("mull %%ecx" : "=a"(product.half[0]), "=d"(product.half[1]) : "0"(seconds), "c"(1000000000));
    return product.whole;
}
#endif

static signed_word system_call(word number, word a, word b, word c) { return long_system_call(number, a, b, c, 0); }

/* Four words: the thread's block, and three that fork.c uses. */
static Thread **thread_words(Process *process) { return (Thread **)(thread_pointer() + process->thread_slot); }

static Thread *current_thread(Process *process) { return thread_words(process)[0]; }

static void set_current_thread(Process *process, Thread *thread) { thread_words(process)[0] = thread; }

static word process_id(Process *process) { return system_call(SYS_GETPID, 0, 0, 0); }

static word thread_id(Process *process) { return system_call(SYS_GETTID, 0, 0, 0); }

static word host_thread_id(Process *process) { return 0; }

static int has_ended(Process *process, word pid, word tid) { return system_call(SYS_TGKILL, pid, tid, 0) == -3; }

static void read_thread_name(Process *process, Thread *thread) { system_call(SYS_PRCTL, 16, (word)thread->name, 0); }

static void nap(Process *process) {
    word pause[2];
    pause[0] = 0;
    pause[1] = 100000;
    system_call(SYS_NANOSLEEP, (word)pause, 0, 0);
}

static u64 read_system_clock(Process *process, int cpu_time) {
    word time[2];
    system_call(SYS_CLOCK_GETTIME, cpu_time ? 3 : 1, (word)time, 0);
    return nanoseconds(time[0]) + time[1];
}

static u64 read_cpu_nanoseconds(Process *process) { return read_system_clock(process, 1); }

static void watch_for_end(Process *process) {
    VectorState state;
    if (process->specific_key >= 32) return; /* there is none, or the C library would allocate for it */
    save_vectors(process, &state);
    ((int (*)(u32, void *))process->set_specific)(process->specific_key, process);
    restore_vectors(process, &state);
}

#define LOWEST_ADDRESS 65536

/* A thread's descriptor lies at the top of its stack and records where that stack is. The field's offset
   differs between C libraries, so it is known by its value. */
static void find_stack(Process *process, Thread *thread, word sp) {
    word *descriptor = (word *)thread_pointer(), here = (word)descriptor;
    word *end = (word *)((here | 4095) + 1) - 1, *field;
    thread->stack_low = process->main_stack_low;
    thread->stack_high = process->main_stack_high;
    if (sp >= thread->stack_low && sp < thread->stack_high) return;
    for (field = descriptor; field + 2 < end && field < descriptor + 400; field++) {
        word low = field[0], high = low + field[1], guard = field[2];
        /* In place of the guard's size, musl has the top of the stack and then its size. */
        if (guard > low && guard <= here && field[3] <= guard - low) guard = guard - field[3] - low;
        /* A small thread id, and the pointer that follows it, add up to such an end too. */
        if (low < LOWEST_ADDRESS || low + 4096 >= here || high <= here || high - here >= 16384) continue;
        if (!((low | high) & 15) && !(guard & 4095) && guard < here - low) {
            thread->stack_low = low + guard;
            thread->stack_high = here;
            return;
        }
    }
    if (thread_id(process) == process_id(process)) return;
    /* Unknown: trust what the thread has certainly used. */
    thread->stack_low = sp < here && here - sp < 1048576 ? sp : here;
    thread->stack_high = here;
}

/* Fails before Linux 5.14, which has no MADV_POPULATE_READ. */
static int is_readable(word start, word end) { return !system_call(SYS_MADVISE, start & -4096, end - (start & -4096), 22); }

/* After pthread_exit or a cancellation, the stack no longer shows the calls that ran up to then. */
enum { UNWINDS_BEFORE_THREAD_ENDS = 1 };

static int is_mapped_stack(word sp) { return 1; }

/* The loader does not say which library has come, so the recorder hears of each. */
static int log_library(Process *process) { return 0; }

/* A signal stack may be an array on the thread's own stack. */
static void find_signal_stack(Process *process, Thread *thread) {
    word stack[3];
    if (system_call(SYS_SIGALTSTACK, 0, (word)stack, 0) || stack[1] & 2) stack[0] = stack[2] = 0;
    thread->signal_stack_low = stack[0];
    thread->signal_stack_high = stack[0] + stack[2];
}

static word call_function(Process *process, word function, u64 *a) {
    return ((word (*)(word, word, word, word, word, word))function)(a[0], a[1], a[2], a[3], a[4], a[5]);
}
