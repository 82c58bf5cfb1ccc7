/* Hardware faults in clones. Windows and the program's handlers are shown the original address, which the
   unwind data and the __try ranges describe, and a handler that resumes is led back into the clone. */

#if WORD_SIZE == 8
enum { CONTEXT_IP = 0xf8, CONTEXT_SP = 0x98, CONTEXT_FLAGS = 0x44 };
#else
enum { CONTEXT_IP = 0xb8, CONTEXT_FLAGS = 0xc0 };
#endif
enum { CONTINUE_SEARCH = 0, CONTINUE_EXECUTION = -1, TRAP_FLAG = 0x100, LONGEST_INSTRUCTION = 15 };
#define STATUS_SINGLE_STEP 0x80000004
#define STATUS_STACK_OVERFLOW 0xc00000fd

typedef struct { u32 code, flags; void *nested; word address; } ExceptionRecord;
typedef struct { ExceptionRecord *record; void *context; } ExceptionPointers;
typedef struct { u32 from, to, length; } Move;

/* What `place` moves to, or 0. */
static word follow_moves(Move *moves, word count, word place) {
    word low = 0, high = count, middle;
    while (low < high) {
        middle = (low + high) / 2;
        if (moves[middle].from <= place) low = middle + 1;
        else high = middle;
    }
    if (!low || place - moves[low - 1].from >= moves[low - 1].length) return 0;
    return moves[low - 1].to + (place - moves[low - 1].from);
}

static Move *first_move(Module *module) { return AT(Move, module, module->fault_tables); }

static Module *cache_at(Process *process, word address) {
    Module *module = process->modules;
    while (module && address - (word)module >= module->cache_size) module = module->next;
    return module;
}

static word original_address(Process *process, word address) {
    Module *module = cache_at(process, address);
    word found;
    if (!module) return 0;
    found = follow_moves(first_move(module), module->move_count, address - (word)module);
    return found ? module->start + found : 0;
}

/* 0 also at a re-entry, whose jump leads to the probes that belong there. */
static word clone_address(Process *process, word address) {
    Module *module = process->modules;
    Move *moves;
    word found;
    while (module && (address < module->start || address >= module->end)) module = module->next;
    if (!module) return 0;
    moves = first_move(module) + module->move_count;
    if (follow_moves(moves + module->move_count, module->reentry_count, address - module->start)) return 0;
    found = follow_moves(moves, module->move_count, address - module->start);
    return found ? (word)module + found : 0;
}

/* Whether Win64's unwinder could take these bytes for the start of an epilogue. */
static int may_be_epilogue(unsigned char *code) {
    unsigned char first = code[(code[0] & 0xf0) == 0x40];
    return WORD_SIZE == 8 && ((first & 0xf8) == 0x58 || (first & 0xfe) == 0xc2 || (first & 0xfd) == 0xe9 ||
                              (first & 0xfe) == 0xf2 || first == 0xff || first == 0x81 || first == 0x83 || first == 0x8d);
}

/* The address to show Windows for a fault. The original address may now hold the distance of a re-entry's jump, whose
   bytes could read as an epilogue. The instruction's second byte is then shown instead. A push has no second byte,
   but is in a prologue, where Windows reads no code. */
static word shown_address(Process *process, word original, unsigned char *clone) {
    unsigned char *code = (unsigned char *)original;
    int is_patched = code[0] != clone[0] || code[1] != clone[1];
    return original + (is_patched && clone_address(process, original) && may_be_epilogue(code) && (*clone & 0xf8) != 0x50);
}

static Thread *faulting_thread(Process *process) {
    Thread *thread = current_thread(process);
    return thread && thread->is_discard ? thread->paired : thread;
}

static int is_agent_code(Process *process, word address) {
    return cache_at(process, address) || (address >= process->code_start && address < process->code_end);
}

/* Nothing can unwind from a probe. When the stack overflows in one, what is left of the stack carries it by
   single steps to the program's next instruction, and the overflow is reported there. */
static int postpones_overflow(Process *process, Thread *thread, ExceptionPointers *fault, word original) {
    word ip = *AT(word, fault->context, CONTEXT_IP);
    u32 *flags = AT(u32, fault->context, CONTEXT_FLAGS);
    if (fault->record->code == STATUS_STACK_OVERFLOW && !original && is_agent_code(process, ip)) {
        thread->owes_overflow = 1;
    } else if (!thread->owes_overflow || fault->record->code != STATUS_SINGLE_STEP) {
        return 0;
    } else if (original && !may_be_epilogue((unsigned char *)ip)) {
        thread->owes_overflow = 0;
        fault->record->code = STATUS_STACK_OVERFLOW;
        *flags &= ~TRAP_FLAG;
        return 0;
    }
    *flags |= TRAP_FLAG;
    return 1;
}

/* Unwinding to a handler passes through the system's dispatcher, whose frame has its own copy of the address:
   a machine frame behind the context and the record, or under Wine 8 a return address. */
static void show_to_unwinder(void *context, word clone, word original) {
#if WORD_SIZE == 8
    word *machine_frame = AT(word, context, 0x590), *return_address = *AT(word *, context, CONTEXT_SP) - 1;
    if (*machine_frame == clone) *machine_frame = original;
    if (*return_address == clone) *return_address = original;
#endif
}

static int on_fault(Process *process, ExceptionPointers *fault) {
    word *ip = AT(word, fault->context, CONTEXT_IP), original = original_address(process, *ip);
    Thread *thread = faulting_thread(process);
    if (thread && postpones_overflow(process, thread, fault, original)) return CONTINUE_EXECUTION;
    if (!original) return CONTINUE_SEARCH;
    original = shown_address(process, original, (unsigned char *)*ip);
    if (thread) {
        thread->fault_shown = original;
        thread->fault_in_clone = *ip;
    }
    show_to_unwinder(fault->context, *ip, original);
    fault->record->address += original - *ip;
    *ip = original;
    return CONTINUE_SEARCH;
}

static void on_resume(Process *process, void *context) {
    word *ip = AT(word, context, CONTEXT_IP), clone = clone_address(process, *ip);
    Thread *thread = faulting_thread(process);
    if (thread && thread->owes_overflow) return;
    if (thread && thread->fault_shown) {
        word skipped = *ip - thread->fault_shown, original = original_address(process, thread->fault_in_clone);
        if (!skipped) clone = thread->fault_in_clone;
        /* A handler that skips the instruction counts from the address that it was shown. */
        else if (clone && original && skipped <= LONGEST_INSTRUCTION) clone = clone_address(process, original + skipped);
        thread->fault_shown = 0;
    }
    if (clone) *ip = clone;
}

static void serve_system(Request *request) {
    if (request->operation == OP_FAULT) {
        request->argument = on_fault(request->process, (ExceptionPointers *)request->argument);
    } else {
        on_resume(request->process, (void *)request->argument);
        request->argument = CONTINUE_SEARCH;
    }
}
