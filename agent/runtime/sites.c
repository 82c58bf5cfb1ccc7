/* Each function's calls by site, except those that the caller's clone counts.

   Entry probes look in one place of the table, and on_count in those behind it.

   A count never moves, since a signal handler may grow the table under a probe that is about to add to it. */

#define FIRST_SITE_BYTES 256
#define MOST_BYTES_FOR_SPEED 65536 /* a larger table grows only for want of room */

static SiteCount *site_at(SiteTable *table, word offset) { return AT(SiteCount, table + 1, offset & table->mask); }

static SiteTable *grow_sites(Process *process, Thread *thread, FunctionSlots *slots) {
    word size = slots->sites ? 4 * (slots->sites->mask + sizeof(SiteCount)) : FIRST_SITE_BYTES;
    SiteTable *table = allocate(process, thread, sizeof(SiteTable) + size);
    if (!table) return 0;
    table->previous = slots->sites;
    table->mask = size - sizeof(SiteCount);
    table->patience = size;
    site_at(table, 0)->site = ~(word)0;
    slots->sites = table;
    slots->site_offset = (word)site_at(table, 0) - (word)&thread->no_site;
    if (slots->site_mask || process->shared->timers == TIMERS_NONE) slots->site_mask = table->mask;
    slots->table_mask = table->mask;
    return table;
}

static void add_one(u64 *count) {
    if (fetch_add((word *)count, 1) == ~(word)0 && WORD_SIZE == 4) fetch_add((word *)count + 1, 1);
}

static void count_without_site(Thread *thread, word function) { add_one(&AT(FunctionSlots, thread, function)->calls); }

/* A new table begins empty, so the busiest sites are likely to come first, and get their own places. */
static int is_cramped(SiteTable *table) {
    if ((signed_word)table->patience < 0 && table->mask >= MOST_BYTES_FOR_SPEED - sizeof(SiteCount))
        table->patience = 0x7fffffff;
    return (signed_word)table->patience < 0 || 2 * table->used * sizeof(SiteCount) > table->mask;
}

static void count_at_site(Process *process, Thread *thread, word function, word site, signed_word calls) {
    FunctionSlots *slots = AT(FunctionSlots, thread, function);
    SiteTable *table = slots->sites;
    word offset = site * sizeof(SiteCount);
    if (!table || is_cramped(table)) table = grow_sites(process, thread, slots);
    if (!table) {
        AT(FunctionSlots, thread, function)->calls += calls;
        return;
    }
    while (site_at(table, offset)->site && site_at(table, offset)->site != site) offset += sizeof(SiteCount);
    table->used += !site_at(table, offset)->site;
    site_at(table, offset)->calls += calls;
    site_at(table, offset)->site = site;
}

/* `pushed` holds the function's address, and then the return address. */
static word take_site(Thread *thread, word *pushed) {
    word site = thread->tail_target == pushed[0] ? thread->tail_site : pushed[1];
    thread->tail_target = 0;
    return site;
}

static void count_stray(Thread *thread, word function, word site) {
    StrayCount *stray = (StrayCount *)thread->strays, *end = (StrayCount *)(thread->strays + STRAY_WORDS);
    for (; stray < end; stray++) {
        if (replace(&stray->function, 0, function)) stray->site = site;
        if (stray->function == function && stray->site == site) break;
    }
    if (stray < end) add_one(&stray->calls);
    else count_without_site(thread, function);
}

/* The caller has counted a call that never reaches the function. The tables count towards the function's calls too,
   which must stay as they are. */
static void take_back_call(Process *process, Thread *thread, word function, word site) {
    count_without_site(thread, function);
    count_at_site(process, thread, function, site, -1);
}

/* For a timed call that got no node. Under throttling, its site has counted it. */
static void count_without_node(Shared *shared, Thread *thread, word function) {
    if (shared->timers == TIMERS_ALL) count_without_site(thread, function);
}
