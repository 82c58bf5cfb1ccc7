/* Giving each thread its block. */

#define FIRST_FRAMES 256
#define RESERVE_STACK_BYTES 32768 /* a signal handler may run on it too */
#define FIRST_BUCKET_BYTES 4096
#define SOONEST_CALIBRATION 0x40000

/* Returns the reading of the measuring clock. */
static u64 begin_visit(Visit *visit, Process *process, Thread *thread, word sp) {
    u64 reading = read_clock(process);
    visit->process = process;
    visit->thread = thread;
    visit->sp = sp;
    visit->tick = process->shared->clock == CLOCK_CPU ? read_tsc() : reading;
    visit->now = reading - thread->overhead;
    return reading;
}

static Costs *costs_of(Thread *thread) { return (Costs *)&thread->enter_cost; }

static void copy_costs(i64 *to, i64 *from) {
    word kind;
    for (kind = 0; kind < COST_KINDS; kind++) to[kind] = from[kind];
}

/* Adds the current costs to their sums, from which the recorder takes the mean. */
static void note_costs(Thread *thread) {
    word kind;
    for (kind = 0; kind < COST_KINDS; kind++) thread->cost_sums[kind] += (&thread->enter_cost)[kind];
    thread->calibrations++;
}

/* `thread` is fresh memory, or 0 if there was none. */
static Thread *new_block(Process *process, Thread *thread) {
    if (!thread) return 0;
    thread->frames = thread->top = allocate(process, thread, FIRST_FRAMES * sizeof(Frame));
    thread->buckets = allocate(process, thread, FIRST_BUCKET_BYTES);
    thread->reserve_stack = (word)allocate(process, thread, RESERVE_STACK_BYTES);
    if (!thread->frames || !thread->buckets || !thread->reserve_stack) return 0;
    thread->reserve_stack += RESERVE_STACK_BYTES;
    thread->last_frame = thread->frames + FIRST_FRAMES - 1;
    thread->bucket_mask = FIRST_BUCKET_BYTES - WORD_SIZE;
    thread->top->sp = ~(word)1;
    thread->line = (word)&((Thread *)0)->no_line;
    thread->no_site = ~(word)0;
    thread->gate = GATE_SLOW;
    if (!(thread->top->node = add_node(process, thread, 0, 0, 0, 0))) return 0;
    set_top(thread, thread->top);
    return thread;
}

/* So that the recorder can give the block its earlier thread's samples. */
static void log_tenant(Visit *visit, word tid) {
    Thread *thread = visit->thread;
    Node *outermost = thread->frames[1].node;
    u64 left = thread->ended ? thread->ended : thread->last + thread->overhead;
    if (visit->process->shared->timers != TIMERS_THROTTLED || visit->process->shared->abandoned || !outermost) return;
    store_event(visit, outermost->function, TENANT_EVENT, thread->started, left, thread->host_tid ? thread->host_tid : tid);
}

static Thread *take_over_block(Process *process) {
    Shared *shared = process->shared;
    Thread *thread = shared->threads;
    Visit visit;
    word tid;
    if (!map_all_in_use(process)) return 0;
    for (; thread; thread = thread->next) {
        tid = thread->tid;
        if (thread->number < shared->separate_threads || !tid || !has_ended(process, thread->pid, tid)) continue;
        if (!replace(&thread->tid, tid, 0)) continue;
        if (!map_all_in_use(process)) { /* its last thread may have added tables meanwhile */
            thread->tid = tid;
            return 0;
        }
        begin_visit(&visit, process, thread, 0);
        log_tenant(&visit, tid);
        recount_active(shared, thread);
        close_above(&visit, thread->frames, thread->last);
        return thread;
    }
    return 0;
}

/* The block belongs to no thread until `settle`. */
static Thread *reserve_block(Process *process) {
    Shared *shared = process->shared;
    Thread *thread = shared->thread_count > shared->separate_threads ? take_over_block(process) : 0;
    if (!thread) {
        if (!(thread = new_block(process, allocate_block(process)))) return 0;
        copy_costs(&thread->enter_cost, shared->costs);
        note_costs(thread);
        thread->calibrate_at = SOONEST_CALIBRATION;
        if (shared->inside_size) {
            if (!(thread->paired = new_block(process, allocate_block(process)))) return 0;
            thread->paired->paired = thread;
            thread->paired->is_discard = 1;
        }
        thread->number = fetch_add(&shared->thread_count, 1);
        do thread->next = shared->threads;
        while (!replace(&shared->threads, (word)thread->next, (word)thread));
    }
    thread->gate = GATE_SLOW;
    return thread;
}

/* Points the thread's probes at its block. Under --inside, while no chosen function runs, that is the discard block,
   whose figures nobody reads. */
static void publish(Process *process, Thread *thread) {
    set_current_thread(process, thread->paired && thread->top == thread->frames ? thread->paired : thread);
}

static int is_collected(Process *process, Thread *thread, word function) {
    return !thread->paired || thread->top > thread->frames || is_inside_function(process->shared, function);
}

static void open_seeds(Visit *visit) {
    Thread *thread = visit->thread;
    Seed *seed;
    thread->last = visit->now;
    for (seed = thread->seeds; seed < thread->seeds + thread->seed_count; seed++)
        if (is_collected(visit->process, thread, seed->function))
            open_frame(visit, seed->function, seed->site, seed->sp, seed->return_address, MARK_UNCOUNTED);
    thread->seed_count = 0;
}

/* The block's last thread has ended. Its clocks tell how much of its calls' time was spent on a processor. */
static void add_to_earlier(Shared *shared, Thread *thread) {
    u64 last_seen = thread->last + thread->overhead;
    if (thread->ended) {
        thread->earlier_ticks += thread->ended - thread->started;
        thread->earlier_cpu += thread->ended_cpu - thread->started_cpu;
    } else if (shared->clock != CLOCK_CPU && last_seen > thread->started) {
        thread->unclocked_ticks += last_seen - thread->started;
    }
}

static void settle(Process *process, Thread *thread, word sp) {
    Visit visit;
    if (thread->threads_served++) add_to_earlier(process->shared, thread);
    find_stack(process, thread, sp);
    if (thread->paired) thread->paired->stack_low = thread->stack_low; /* probes look there for the room that is left */
    read_thread_name(process, thread);
    begin_visit(&visit, process, thread, sp);
    open_seeds(&visit);
    grant_first_allowance(&visit);
    thread->started = visit.tick;
    thread->started_cpu = read_cpu_nanoseconds(process);
    if (!thread->first_started) thread->first_started = visit.tick;
    thread->tried_exec = thread->ended = thread->exit_status = 0;
    watch_for_end(process);
    thread->host_tid = host_thread_id(process);
    thread->pid = process_id(process);
    thread->tid = thread_id(process);
    publish(process, thread);
}

/* A thread that still runs after an exec is one whose exec failed. */
static void forget_exec(Shared *shared, Thread *thread) {
    if (!thread->tried_exec) return;
    thread->tried_exec = thread->ended = 0;
    fetch_add(&shared->execs, -1);
}

/* The thread ends, or is about to exit or try an exec with its calls still open. */
static void note_end(Process *process, word operation, word sp) {
    Thread *thread = current_thread(process);
    Visit visit;
    if (operation == OP_EXEC) fetch_add(&process->shared->execs, 1);
    if (thread && thread->is_discard) thread = thread->paired;
    if (!thread || thread->tid != thread_id(process)) return; /* the child of a vfork borrows its parent's block */
    forget_exec(process->shared, thread);
    thread->tried_exec = operation == OP_EXEC;
    if (operation == OP_PROCESS_ENDS) thread->exit_status = 1 + *(unsigned char *)sp;
    if (thread->gate == GATE_OPEN) thread->gate = GATE_SLOW;
    begin_visit(&visit, process, thread, sp);
    read_thread_name(process, thread);
    thread->ended_cpu = read_cpu_nanoseconds(process);
    thread->ended = visit.tick;
    if (thread->gate <= GATE_SLOW) {
        word gate = thread->gate;
        thread->gate = (word)&visit;
        if (operation != OP_THREAD_ENDS || !UNWINDS_BEFORE_THREAD_ENDS) close_dead_frames(&visit, sp);
        if (operation == OP_THREAD_ENDS) close_above(&visit, thread->frames, visit.now);
        publish(process, thread);
        thread->gate = gate;
    }
    /* Windows does not report a process's end, so the end of its first thread serves for the check below. */
    if (operation == OP_THREAD_ENDS && thread->number) return;
    /* A child that execs was only forked to start a program, and the check would slow that down. */
    if (operation != OP_EXEC || thread->pid == process->first_pid) find_changed_code(process);
}

static Thread *claim(Process *process, word sp, word seed_count) {
    Thread *thread;
    /* A signal handler that runs meanwhile counts in the overflow block. */
    set_current_thread(process, process->shared->overflow);
    if (!(thread = reserve_block(process))) {
        reach_limit(process->shared, LIMIT_THREADS);
        return process->shared->overflow;
    }
    thread->seeds = process->seeds;
    thread->seed_count = seed_count;
    settle(process, thread, sp);
    return thread;
}
