/* A last look for hooked code that the program has changed. Once it has ended, the recorder cannot see that. */

typedef struct { u32 start, end, sum; } Check;

static u32 checksum(unsigned char *at, unsigned char *end) {
    u32 sum = 0;
    for (; at + 4 <= end; at += 4) sum += *(u32 *)at;
    for (; at < end; at++) sum += *at;
    return sum;
}

static void find_changed_code(Process *process) {
    Shared *shared = process->shared;
    Module *module;
    Check *check, *end;
    /* Otherwise the list may hold a library that is gone. */
    if (shared->abandoned || shared->mail_owner || *process->loader_state) return;
    shared->changed_count = 0;
    for (module = process->modules; module; module = module->next) {
        unsigned char *code = (unsigned char *)module->start;
        check = (Check *)module->checks;
        end = check + module->check_count;
        if (check == end || !is_readable((word)code + check->start, (word)code + end[-1].end)) continue;
        for (; check < end && shared->changed_count < MOST_CHANGES; check++)
            if (checksum(code + check->start, code + check->end) != check->sum)
                shared->changed_code[shared->changed_count++] = (word)code + check->start;
    }
}
