/* Maps the arena as it is needed, since address space counts against the program's limits.

   The arena is one sparse file, and each byte of it has the same address in every process of the run. Tables
   fill its first half. In the second, blocks lie block_size apart, and only the used start of each is mapped.
   The program has no descriptor of the file, so all mapping is done by lengthening a mapping that it has. */

#define PAGE_BYTES 4096
#define ALL_BUT_FAULTS 0xbffffb27 /* of the first 32 signals */
enum { ENOMEM = 12, EINVAL = 22, MADV_DONTNEED = 4, SIG_BLOCK = 0, SIG_SETMASK = 2, FUTEX_WAIT = 128, FUTEX_WAKE = 129 };

/* After mlockall, whatever we mapped would count against the program's limit on locked memory.
   The advice does nothing to shared memory but fail if it is locked; munlock stops at the first gap. */
static void unlock(word start) {
    if (system_call(SYS_MADVISE, start, PAGE_BYTES, MADV_DONTNEED) == -EINVAL)
        system_call(SYS_MUNLOCK, start, -start - PAGE_BYTES, 0);
}

/* Makes a mapping of at least `known` bytes at least `goal` bytes long.

   Another thread may have lengthened it already. mremap gives ENOMEM both for that and for a lack of room, but
   EFAULT for a size that the mapping does not have. So after ENOMEM the next size is tried. */
static int lengthen(word start, word known, word goal) {
    word size;
    signed_word result;
    if (known < goal) unlock(start);
    for (size = known; known < goal; size += PAGE_BYTES) {
        result = system_call(SYS_MREMAP, start, size, size < goal ? goal : size + PAGE_BYTES);
        if (result != -ENOMEM) return result == start;
        known = size;
    }
    return 1;
}

/* Other processes allocate tables too, so this maps all that lies before `end`. */
static int commit(Process *process, word start, word end) {
    if (!lengthen((word)process->shared, process->tables_mapped, end)) return 0;
    if (end > process->tables_mapped) process->tables_mapped = end;
    return 1;
}

static word table_bytes(Shared *shared) { return shared->size; }

static word block_address(Shared *shared, word number) {
    return (word)shared + shared->size + number * shared->block_size;
}

/* A fork can copy the process between any two steps, and the child must be able to carry on from there. */
static int map_blocks_alone(Process *process, word count, word width) {
    word number, last, stride = process->shared->block_size;
    if (width > process->block_mapped) {
        for (number = 0; number < process->blocks_mapped; number++)
            if (!lengthen(block_address(process->shared, number), process->block_mapped, width)) return 0;
        process->block_mapped = width;
    }
    width = process->block_mapped;
    while (process->blocks_mapped < count) {
        /* The last block is stretched over the next, and the space between them is given back. */
        last = block_address(process->shared, process->blocks_mapped - 1);
        if (!lengthen(last, width, stride + width)) return 0;
        process->blocks_mapped++;
        system_call(SYS_MUNMAP, last + width, stride - width, 0);
    }
    return 1;
}

/* Maps at least `width` bytes of at least the first `count` blocks.

   The lock holds a process id, so a child can tell one that was taken before the fork. Signals are blocked
   because a handler might never return. Waiters sleep, since a pool's hundreds of new threads would otherwise
   keep the holder from its processor. */
static int map_blocks(Process *process, word count, word width) {
    u32 blocked[2], before[2];
    word pid, holder;
    int is_mapped;
    if (count <= process->blocks_mapped && width <= process->block_mapped) return 1;
    blocked[0] = ALL_BUT_FAULTS;
    blocked[1] = ~(u32)0;
    long_system_call(SYS_SIGPROCMASK, SIG_BLOCK, (word)blocked, (word)before, sizeof blocked);
    pid = process_id(process);
    while ((holder = process->mapping_pid) == pid || !replace(&process->mapping_pid, holder, pid))
        long_system_call(SYS_FUTEX, (word)&process->mapping_pid, FUTEX_WAIT, pid, 0);
    is_mapped = map_blocks_alone(process, count, width);
    process->mapping_pid = 0;
    system_call(SYS_FUTEX, (word)&process->mapping_pid, FUTEX_WAKE, 1);
    long_system_call(SYS_SIGPROCMASK, SIG_SETMASK, (word)before, 0, sizeof before);
    return is_mapped;
}

static word widest_block(Shared *shared) { return (shared->block_used + PAGE_BYTES - 1) & -PAGE_BYTES; }

static void widen_blocks(Process *process) { map_blocks(process, 0, widest_block(process->shared)); }

/* Before looking at blocks that other processes may have made. */
static int map_all_in_use(Process *process) {
    Shared *shared = process->shared;
    return commit(process, 0, shared->used) && map_blocks(process, shared->block_count, widest_block(shared));
}

static Thread *allocate_block(Process *process) {
    Shared *shared = process->shared;
    word number;
    do {
        number = shared->block_count;
        if (number >= shared->size / shared->block_size || !map_blocks(process, number + 1, 0)) return 0;
    } while (!replace(&shared->block_count, number, number + 1));
    return (Thread *)block_address(shared, number);
}
