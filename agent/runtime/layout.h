/* The layout of the agent's memory. Python and the assembly take their offsets from this file (instrumenter/agent/).
   Every field is eight bytes wide, in 32-bit programs too, so that there is one layout. */

#define REVISION 2               /* raise it when a field's meaning, or a module's undo record, changes */
#define MAX_DEPTH 1048576        /* frames of one thread; deeper calls are only counted */
#define MAX_TREE_NODES 262144    /* nodes of one thread; further paths are merged by function */
#define CHUNK_NODES 256
#define MAX_CHUNKS 2048
#define RING_EVENTS 32768
#define BUCKETS 304              /* eight to each doubling of a duration, up to LONGEST_TICKS */
#define FIRST_CALLS 4            /* of a function on a thread, which do without a histogram */
#define LONGEST_TICKS 0xffffffffff
#define MOST_CHANGES 64
#define SLOWEST_CALLS 3
#define STRAY_WORDS 96
#define LOGGED_LIBRARIES 512
#define FOLDER_WORDS 8
#define WANTED_TEXT_WORDS 128
#define CALIBRATION_TURNS 16       /* of each loop that calibration times */
#define CALIBRATION_LINES 4        /* line or return probes in one turn */

/* Request.operation */
#define OP_CLAIM 0
#define OP_ENTER 1
#define OP_CONTINUE 2            /* another piece of the running function is called */
#define OP_EXIT 3
#define OP_TAIL_OUT 4
#define OP_RETURNED 5
#define OP_CAUGHT 6
#define OP_LINE 7
#define OP_DIVERTED 8            /* a direct call has met the program's own patch */
#define OP_COUNT 9               /* the last of the probes' own */
#define OP_BEFORE_FORK 10
#define OP_AFTER_FORK 11
#define OP_LIBRARIES_CHANGED 12
#define OP_INITIALISE 13
#define OP_ADOPT 14              /* a thread that was running at the attach takes a block */
#define OP_THREAD_ENDS 15
#define OP_EXEC 16
#define OP_FAULT 17              /* Windows is about to look for a handler */
#define OP_RESUME 18             /* a handler has asked Windows to carry on */
#define OP_PROCESS_ENDS 19
#define OP_WIDEN_BLOCKS 20       /* a library needs more slots than are mapped */

/* Shared.clock */
#define CLOCK_TSC 0
#define CLOCK_MONOTONIC 1
#define CLOCK_CPU 2

/* Shared.timers */
#define TIMERS_NONE 0            /* calls are counted by site */
#define TIMERS_ALL 1             /* calls are timed, and counted in their nodes */
#define TIMERS_THROTTLED 2       /* calls are counted by site, and timed unless their function rests */

/* Thread.gate: open, sending every probe to the C code, or else the stack pointer of a running probe. */
#define GATE_OPEN 0
#define GATE_SLOW 1

/* Node.flags */
#define FROM_OUTSIDE 1           /* the caller is not hooked, so the frames below may be dead */
#define RETURN_WATCHED 2         /* the return site has a probe */
#define OUTERMOST 4              /* no node above it has its function */
#define GOES_ON 8                /* no call: a running function goes on in another of its pieces */
#define BEGINS_PHASE 16          /* --phase names its function, and none above it */
#define IN_PHASE 32              /* it, or a node above it, begins one */

/* Frame.marks */
#define MARK_EVENT 1             /* its entry was stored, so its exit is too */
#define MARK_UNCOUNTED 2         /* it did not begin with a call that we saw */
#define MARK_MERGED 4            /* its node hangs in the merged part of the tree */
#define MARK_INSIDE 8         /* under --inside, its exit ends the collecting */
#define MARK_PHASE 16            /* its call is a phase */
#define MARK_AWAITED 32          /* and the recorder awaits its end */

/* Shared.limits */
#define LIMIT_DEPTH 1
#define LIMIT_TREE 2
#define LIMIT_MEMORY 4
#define LIMIT_THREADS 8
#define LIMIT_LONG_EVENTS 16
#define LIMIT_UNSEEN_LIBRARIES 32 /* this and the next two: a function of the system could not be patched */
#define LIMIT_UNSEEN_EXEC 64
#define LIMIT_UNSEEN_EXIT 128

/* Shared.mailbox */
#define MAIL_IDLE 0
#define MAIL_WAITING 1           /* a thread waits for the recorder */
#define MAIL_CALL 2
#define MAIL_DONE 3

#define PHASE_BITS 31            /* of Shared.waits_at_phases; a prime, so that functions seldom share one */
#define PHASE_ENDS 1             /* in Shared.mail_phase */

#define LINE_EVENT 0xffffffff    /* these three stand in place of a depth */
#define PHASE_EVENT 0xfffffffe
#define TENANT_EVENT 0xfffffffd  /* a block's earlier thread, with its last outermost function; its id is the duration */

/* How often a timer runs. */
struct Pace {
    WORD(credit);                /* passes until the next check */
    u64 since;                   /* the tick of the last */
};

/* A probe names a function or line by its slot: a byte offset from the thread's block.
   A function's slots are a FunctionSlots; a line's are a LineSlots; a counter is a single word. */
struct LineSlots {
    i64 ticks;
    u64 intervals;
    WORD(active);                /* calls in progress from this line */
    i64 called;                  /* their time, counting recursion once */
    u64 pace[2];                 /* a Pace */
};

/* One function's calls from one site. */
struct SiteCount {
    WORD(site);                  /* a return address, or the end of a tail jump; 0 while free */
    u64 calls;
};

/* The same for a signal handler that cannot add to a table, because it has interrupted the agent. */
struct StrayCount {
    WORD(function);              /* 0 while free */
    WORD(site);
    u64 calls;
};

/* A hash table. Its SiteCounts follow it, and the first of them matches no site. */
struct SiteTable {
    POINTER(SiteTable, previous); /* a smaller one, which keeps its counts */
    WORD(mask);                  /* in bytes */
    WORD(used);
    WORD(patience);              /* how often a site may still be found out of its place, before the table grows */
};

struct FunctionSlots {
    u64 calls;                   /* those that no node or table holds */
    POINTER(SiteTable, sites);
    WORD(site_mask);             /* that table's, for the entry probe; 0 while the function is timed */
    WORD(site_offset);           /* from the block's no_site to that table's first SiteCount */
    WORD(table_mask);            /* that table's, always. A call through a pointer counts its targets in such a table. */
    POINTER(Record, record);     /* a function without timers has none of the fields from here on */
    WORD(has_rested);            /* some of its calls were not timed */
    WORD(lines_rest);            /* its lines have lost their timers, for good */
    u64 pace[2];                 /* a Pace */
    u64 first_line;              /* a LineSlots begins here */
};

/* A call in progress. A frame with marks stores its stack pointer less one, which keeps its exit off the
   fast path. */
struct Frame {
    WORD(sp);                    /* where its return address lies */
    WORD(return_address);        /* 0 if unknown */
    POINTER(Node, node);
    i64 start;                   /* on the thread's own clock, which leaves out probe cost */
    u64 entered;                 /* the raw tick */
    WORD(tail_site);             /* the end of the jump by which it left, or 0 */
    WORD(line);                  /* the caller's line */
    u64 marks;
};

/* The calls of one function from one site along one path. */
struct Node {
    WORD(site);
    POINTER(Node, parent);       /* a context */
    WORD(function);
    POINTER(Node, context);      /* what its callees hang under: itself, or the same call of a cycle that repeats */
    POINTER(Record, record);
    u64 flags;
    u64 calls;
    i64 inclusive;               /* counts recursion at every level; less the callees', it is self time */
    WORD(active);
    i64 total;                   /* counts recursion once */
    POINTER(Node, next);         /* in its hash bucket */
    i64 adjustment;              /* to self time, for callees that hang in the merged part */
    i64 slow_ticks;                  /* ticks spent in the C code */
    WORD(index);
    WORD(parent_index);
    WORD(context_index);
};

/* A call that was running before its thread had a block: at an attach, or a fork. */
struct Seed {
    WORD(function);
    WORD(site);
    WORD(sp);
    WORD(return_address);
};

struct SlowCall {
    i64 duration;
    u64 entered;
    u64 left;
    u64 node_index;
};

struct Histogram {
    u64 calls[BUCKETS];
};

/* One function on one thread. Many run only once or twice, so the large histogram comes when it is needed. */
struct Record {
    WORD(active);
    i64 total;
    u64 shortest;
    u64 span;                    /* a call from shortest up to shortest + span needs only the histogram */
    u64 cut;                     /* some call's time stopped at a tail jump */
    POINTER(Node, merged);       /* its context beyond MAX_TREE_NODES */
    POINTER(Histogram, histogram); /* without one, span is 0 */
    u64 slowest[12];             /* SlowCall[SLOWEST_CALLS], longest first */
    u64 first_buckets[FIRST_CALLS]; /* those calls' buckets, plus 1 */
};

struct Event {
    u64 what;                    /* the slot, and the depth in the high half */
    u64 entered;
    u64 left;
    i64 duration;
};

/* What is taken off for each probe, in the clock's units. */
struct Costs {
    i64 enter;                   /* from an entry's reading of the clock to the exit's */
    i64 exit;                    /* the rest of a call's cost */
    i64 line;
    i64 unclocked;               /* a probe that reads no clock: at a return site or a tail call */
    i64 slow_enter;            /* what the C code cannot measure of itself */
    i64 slow_exit;
};
#define COST_KINDS 6

/* One thread's block. Its slots follow it. */
struct Thread {
    WORD(gate);
    POINTER(Frame, top);
    POINTER(Frame, last_frame);
    i64 overhead;                    /* the probe cost so far */
    i64 last;                    /* the latest probe's time */
    WORD(line);
    POINTER(NodeLink, buckets);
    WORD(bucket_mask);           /* in bytes */
    WORD(no_site);               /* what an entry probe finds for a function without a table */
    WORD(tail_target);           /* where the latest tail jump went, until an entry probe has seen that */
    WORD(guard_sp);              /* under throttling, a word below the top frame's stack pointer */
    i64 calibrate_at;            /* the overhead at which the costs are measured again */
    i64 enter_cost;              /* a Costs begins here */
    i64 exit_cost;
    i64 line_cost;
    i64 return_cost;
    i64 slow_costs[2];
    WORD(guard_function);        /* under throttling, the top frame's function */
    i64 cost_sums[COST_KINDS];   /* over every calibration */
    WORD(calibrations);
    WORD(tail_site);             /* the end of that jump */
    i64 allowance;               /* the probe cost that it may still run up before functions begin to rest */
    u64 allowed_at;              /* the tick, and the overhead, at which that was worked out */
    i64 allowed_overhead;
    POINTER(Thread, calibration_block);   /* the block that calibration's probes write to */
    WORD(stack_low);
    WORD(stack_high);
    WORD(reserve_stack);         /* its top; for the C code, when the thread's own is nearly used up */
    WORD(signal_stack_low);
    WORD(signal_stack_high);
    POINTER(Frame, frames);
    POINTER(Thread, next);
    POINTER(Thread, paired);       /* under --inside, its discard block; in that, the real block */
    WORD(is_discard);            /* probes write here while --inside has collection off */
    WORD(number);
    WORD(pid);
    WORD(tid);                   /* 0 while reserved */
    WORD(parent_pid);            /* in a forked child's first block */
    WORD(exit_status);           /* 1 more than the status, once this thread has ended its process */
    WORD(host_tid);              /* under Wine, its id on Linux */
    POINTER(Seed, seeds);
    WORD(seed_count);
    WORD(threads_served);        /* more than one if the block has been taken over */
    u64 started;                 /* ticks */
    u64 ended;                   /* 0 unless the thread said that it ends, or tried an exec */
    WORD(tried_exec);
    u64 started_cpu;             /* nanoseconds */
    u64 ended_cpu;
    u64 first_started;           /* these four are of the threads that it has served before */
    u64 earlier_ticks;
    u64 earlier_cpu;
    u64 unclocked_ticks;         /* of those threads that left no word of their CPU time */
    u64 name[2];
    WORD(fault_shown);           /* the address that Windows was given for the latest fault */
    WORD(fault_in_clone);
    WORD(owes_overflow);         /* the stack overflowed in a probe, and the program is still to hear of it */
    WORD(spare);
    WORD(spare_end);
    POINTER(Event, ring);
    WORD(ring_room);             /* in events; a ring begins as its first few */
    WORD(ring_written);
    WORD(ring_read);
    WORD(node_count);
    POINTER(Node, phase_nodes);  /* those that begin a phase are in no bucket, so that the fast path misses them */
    u64 held_at;                 /* the measuring clock when it began to wait at a phase's boundary, or 0 */
    WORD(room);                  /* on Windows, the most that this block can hold */
    POINTER(Thread, next_block);
    u64 strays[STRAY_WORDS];     /* StrayCounts */
    u64 chunks[MAX_CHUNKS];
    u64 no_line[6];              /* a LineSlots for time outside every hooked function */
};

/* A library of Windows that came or went without a wait for the recorder. */
struct LoggedLibrary {
    WORD(is_loaded);
    WORD(start);
    WORD(end);
    WORD(path_bytes);
    u64 path[60];                /* as the loader has it, in UTF-16 */
};

/* The start of the arena, which forked children share. Its first four fields, and a Process's first, are the
   same in every version, so that any profiler can find an agent and tell whether it can read it. */
struct Shared {
    WORD(size);                  /* on Linux, of the part that tables come from; as much again follows for blocks */
    WORD(used);
    WORD(process);               /* where the Process lies */
    u64 version;
    WORD(block_size);            /* what every block can hold */
    WORD(block_used);            /* by the Thread and the slots of the modules so far */
    WORD(block_count);           /* on Windows, only 0 or 1: whether the first room is taken */
    POINTER(Thread, blocks);     /* on Windows, all of them, whether a thread has them or not */
    WORD(heartbeat);
    WORD(abandoned);             /* the recorder is gone, or wants no more */
    POINTER(Thread, threads);
    WORD(thread_count);
    WORD(separate_threads);      /* later threads take over the blocks of ended ones */
    POINTER(Thread, overflow);   /* for threads that no memory is left for */
    WORD(limits);
    WORD(execs);                 /* tried, and not known to have failed */
    WORD(follows_execs);         /* so a thread first visits the mailbox */
    WORD(saw_ctrl_c);            /* no handler of a Windows program took it */
    WORD(clock);
    WORD(timers);
    WORD(keeps_timers);          /* there are no samples to take their place */
    WORD(stops_threads);         /* that is how samples are taken, and a new thread is not found at once */
    WORD(times_lines);
    WORD(inside_count);          /* 0 unless --inside was given */
    WORD(inside_size);
    POINTER(word, inside);       /* the slots of its functions, in order */
    WORD(phase_count);           /* likewise for --phase */
    POINTER(word, phase);
    WORD(waits_at_phases);       /* a function's bit is its slot modulo PHASE_BITS */
    WORD(keeps_phase_timers);    /* those functions may not rest */
    u64 collecting_since;        /* the tick of the last resume or reset: a call from before it has no duration */
    WORD(all_events);
    WORD(event_budget);
    WORD(long_event_budget);
    i64 long_event_ticks;
    u64 events_complete_until;
    i64 costs[COST_KINDS];       /* the latest Costs, for new threads */
    WORD(changed_count);         /* stretches of cloned code that a process had changed when it ended */
    u64 changed_code[MOST_CHANGES]; /* each has its module's key above its 32-bit offset there */
    POINTER(LoggedLibrary, library_log); /* a ring */
    WORD(libraries_logged);
    WORD(libraries_read);
    WORD(mail_owner);
    WORD(mailbox);
    WORD(mail_pid);
    WORD(mail_exec);             /* the visitor, if it is about to exec */
    WORD(mail_phase);            /* the slot of a function whose phase is to begin, PHASE_ENDS, or 0 */
    WORD(mail_function);
    WORD(mail_result);
    u64 mail_arguments[6];
};

/* A rewritten module. This and Process are private to each process. */
struct Module {
    POINTER(Module, next);
    WORD(start);
    WORD(end);
    WORD(cache_size);
    WORD(key);                   /* the recorder's name for its plan */
    POINTER(u32, sites);         /* each probed return site's offset, doubled, plus 1 in a hooked function */
    WORD(site_count);
    WORD(undo);                  /* what it takes to remove the probes, for whichever profiler comes to do it */
    WORD(undo_size);
    WORD(checks);                /* the sum of each stretch of cloned code, as it was just after the patching */
    WORD(check_count);
    WORD(fault_tables);          /* their offset in the cache */
    WORD(move_count);
    WORD(reentry_count);
};

struct Process {
    POINTER(Shared, shared);
    POINTER(Module, modules);
    WORD(thread_slot);
    WORD(main_stack_low);
    WORD(main_stack_high);
    POINTER(u32, loader_state);  /* non-zero while the loader's list is changing */
    WORD(set_specific);          /* pthread_setspecific, and a key whose destructor tells of a thread's end */
    WORD(specific_key);
    POINTER(Windows, windows);
    WORD(first_pid);             /* that of the process which the agent was installed in */
    WORD(has_xsave);
    WORD(code_start);            /* the services and the C code */
    WORD(code_end);
    u64 detours[10];             /* the address and the original bytes of each patched system function */
    WORD(removed);               /* no probe is left, and a later agent may use the thread slot */
    POINTER(Seed, seeds);        /* for OP_ADOPT */
    WORD(seed_count);
    WORD(tables_mapped);         /* on Linux: the bytes of the arena's first part that this process has mapped, */
    WORD(blocks_mapped);         /* the number of blocks, */
    WORD(block_mapped);          /* and the bytes of each */
    WORD(mapping_pid);           /* the lock on those last two */
    WORD(bare_loop);
    WORD(call_loop);
    WORD(line_loop);
    WORD(return_loop);
};

/* What the agent needs of Windows. The host writes neighbouring fields at once, so their order matters. */
struct Windows {
    WORD(is_idle);               /* the parked thread has done what it was asked */
    WORD(function);              /* with 0, it goes on at the first argument */
    u64 arguments[6];
    WORD(result);
    WORD(wait_for_any);
    u64 wait_arguments[6];
    u64 handles[2];              /* an event that wakes it, and the profiler's process */
    WORD(terminate);
    u64 terminate_arguments[6];
    WORD(process);
    WORD(dispatch);
    WORD(call_api);
    WORD(tls_index);
    WORD(notice_reason);         /* of the loader's latest notification */
    WORD(notice);
    u64 passed_folder[FOLDER_WORDS]; /* libraries below it are only logged; lower-case ASCII, and empty for none */
    u64 wanted_texts[WANTED_TEXT_WORDS]; /* but for those whose path there holds one of these; an empty one is last */
    WORD(cookie);
    WORD(ctrl_c_flag);
    WORD(zero);
    WORD(exception_handler);     /* as registered */
    WORD(continue_handler);
    WORD(continue_stub);         /* under Wine: NtContinue, its patch's second instruction, and its own bytes */
    WORD(continue_jump);
    u64 continue_code[2];
    u64 unwinder[2];             /* under Wine, the start and the end of RtlRestoreContext */
    WORD(proxy);                 /* the id of a thread that takes a block for a suspended one, or 0 */
    WORD(adopted_teb);
    u64 adopted_cpu_ns;
    WORD(resumed);               /* the id of another process's thread, which may run once this is 0 again */
    WORD(resume_thread);         /* NtResumeThread */
    WORD(nap_call);              /* NtWaitForSingleObject, for as long as children are followed */
    i64 nap_time;
    WORD(host_thread_id);        /* under Wine, a routine that gives the id that Linux has for the thread */
    WORD(tls_set_value);         /* functions of Windows, from here on */
    WORD(open_thread);
    WORD(wait_for_one);
    WORD(close_handle);
    WORD(sleep);
    WORD(create_timer);
    WORD(set_timer);
    WORD(query_thread);
    WORD(to_utf8);
    WORD(virtual_alloc);
    WORD(performance_counter);
    u64 count_ns;
    i64 counter_offset_ns;
    WORD(thread_cycles);
    u64 cycle_ns;
};

/* What the assembly hands to the C code. */
struct Request {
    POINTER(Process, process);
    WORD(operation);
    WORD(argument);
    WORD(sp);
    WORD(is_calibration);          /* a probe's request comes from calibration */
};
