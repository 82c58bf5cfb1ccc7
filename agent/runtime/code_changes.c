/* A last look for hooked code that the program has changed. Once it has ended, the recorder cannot see that. */

typedef struct { u32 start, end, sum; } Check;
typedef struct { u32 start, key; } Change;

static u32 checksum(unsigned char *at, unsigned char *end) {
    u32 sum = 0;
    for (; at + 4 <= end; at += 4) sum += *(u32 *)at;
    for (; at < end; at++) sum += *at;
    return sum;
}

/* All processes of the run share the list, and a child repeats what its parent changed before the fork. */
static void note_change(Shared *shared, u32 key, u32 start) {
    Change *changes = (Change *)shared->changed_code;
    word count, index;
    do {
        if ((count = shared->changed_count) >= MOST_CHANGES) return;
        for (index = 0; index < count; index++)
            if (changes[index].key == key && changes[index].start == start) return;
    } while (!replace(&shared->changed_count, count, count + 1));
    changes[count].key = key;
    changes[count].start = start;
}

static void find_changed_code(Process *process) {
    Shared *shared = process->shared;
    Module *module;
    Check *check, *end;
    /* Only while the recorder keeps the list of modules current; otherwise it may hold an unloaded library. */
    if (shared->abandoned || shared->mail_owner || *process->loader_state) return;
    for (module = process->modules; module; module = module->next) {
        unsigned char *code = (unsigned char *)module->start;
        check = (Check *)module->checks;
        end = check + module->check_count;
        if (check == end || !is_readable((word)code + check->start, (word)code + end[-1].end)) continue;
        for (; check < end; check++)
            if (checksum(code + check->start, code + check->end) != check->sum)
                note_change(shared, module->key, check->start);
    }
}
