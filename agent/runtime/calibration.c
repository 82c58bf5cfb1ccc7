/* Measures what the probes cost. That changes by half when another thread takes up the same core, so each
   thread measures it again and again, by running probes on a calibration block, not on its own. */

#define FIRST_CALIBRATIONS 16
#define LONGEST_BATCH 0x3fffff
#define CALIBRATED_FUNCTION sizeof(Thread)
#define CALIBRATION_BLOCK_BYTES (CALIBRATED_FUNCTION + sizeof(FunctionSlots) + sizeof(LineSlots))

typedef struct { word whole, within_calls; } Timing;

static word bounded(i64 ticks) { return ticks < 0 ? 0 : ticks > LONGEST_BATCH ? LONGEST_BATCH : (word)ticks; }

static word median(word a, word b, word c) {
    word low = a < b ? a : b, high = a < b ? b : a;
    return c < low ? low : c > high ? high : c;
}

/* The median drops the batch that found the caches cold, or one that was interrupted. */
static void time_loop(Process *process, Thread *calibration_block, word loop, word gate, Timing *timing) {
    FunctionSlots *slots = AT(FunctionSlots, calibration_block, CALIBRATED_FUNCTION);
    Record *record = slots->record;
    word whole[3], within[3], batch;
    i64 start;
    for (batch = 0; batch < 3; batch++) {
        /* A signal handler may have jumped out of the last batch. */
        calibration_block->top = calibration_block->frames;
        calibration_block->gate = gate;
        calibration_block->overhead = record->total = record->active = record->shortest = 0;
        record->span = 0xffffffff;
        ((Pace *)slots->pace)->credit = CALIBRATION_TURNS;
        ((Pace *)((LineSlots *)&slots->first_line)->pace)->credit = CALIBRATION_TURNS * CALIBRATION_LINES;
        start = read_clock(process);
        ((void (*)(void))loop)();
        whole[batch] = bounded(read_clock(process) - calibration_block->overhead - start);
        within[batch] = bounded(record->total);
    }
    timing->whole = median(whole[0], whole[1], whole[2]);
    timing->within_calls = median(within[0], within[1], within[2]);
}

/* The bound limits the harm of a calibration that was interrupted throughout. */
static void set_cost(i64 *cost, word ticks, word less, word probes) {
    word measured = ticks > less ? (ticks - less + probes / 2) / probes : 0, most = 2 * (word)*cost + 8;
    *cost = measured < most ? measured : most;
}

/* Only the path that the thread is taking is measured: the assembly, or with GATE_SLOW the C code. */
static void measure_costs(Process *process, Thread *thread, word gate) {
    Costs *costs = costs_of(thread);
    Timing bare, timed;
    time_loop(process, thread->calibration_block, process->bare_loop, gate, &bare);
    time_loop(process, thread->calibration_block, process->call_loop, gate, &timed);
    set_cost(gate ? &costs->slow_enter : &costs->enter, timed.within_calls, 0, CALIBRATION_TURNS);
    set_cost(gate ? &costs->slow_exit : &costs->exit, timed.whole, timed.within_calls + bare.whole, CALIBRATION_TURNS);
    time_loop(process, thread->calibration_block, process->return_loop, gate, &timed);
    set_cost(&costs->unclocked, timed.whole, bare.whole, CALIBRATION_TURNS * CALIBRATION_LINES);
    if (!process->shared->times_lines || gate) return;
    time_loop(process, thread->calibration_block, process->line_loop, gate, &timed);
    set_cost(&costs->line, timed.whole, bare.whole, CALIBRATION_TURNS * CALIBRATION_LINES);
}

/* How much probe cost a thread runs up between two calibrations. Calibrating then adds about a hundredth. */
static word calibration_interval(Costs *costs, word gate) {
    word turn = gate ? 3 * (word)(costs->slow_enter + costs->slow_exit)
                     : (word)(costs->enter + costs->exit) + CALIBRATION_LINES * (word)costs->line;
    return turn > 0xffff ? 0x20000000 : SOONEST_CALIBRATION + turn * CALIBRATION_TURNS * 256;
}

static int find_calibration_block(Process *process, Thread *thread) {
    Thread *calibration_block;
    Record *record;
    if (thread->calibration_block) return 1;
    if (!(calibration_block = new_block(process, allocate_pages(process, CALIBRATION_BLOCK_BYTES)))) return 0;
    if (!(record = record_of(process, calibration_block, CALIBRATED_FUNCTION))) return 0;
    if (!(record->histogram = allocate(process, calibration_block, sizeof(Histogram)))) return 0;
    calibration_block->calibrate_at = 0x7fffffff;
    if (thread->paired) thread->paired->calibration_block = calibration_block;
    thread->calibration_block = calibration_block;
    return 1;
}

/* Once the arena is a quarter full, the rest is kept for counts: a thread without a calibration block gets none, and
   keeps the costs that it began with. */
static void calibrate(Process *process, Thread *thread, word gate) {
    thread->calibrate_at = thread->overhead + SOONEST_CALIBRATION;
    if (!thread->calibration_block && process->shared->used > process->shared->size / 4) return;
    if (thread->owes_overflow || !find_calibration_block(process, thread)) return;
    measure_costs(process, thread, gate);
    thread->calibrate_at = thread->overhead + calibration_interval(costs_of(thread), gate);
    note_costs(thread);
    copy_costs(process->shared->costs, &thread->enter_cost);
}

/* Gives threads the probe costs to begin with. `thread` is a block that nobody reads. */
static void calibrate_first(Process *process, Thread *thread) {
    Thread *own = current_thread(process);
    word round;
    set_current_thread(process, thread);
    for (round = 0; round < FIRST_CALIBRATIONS; round++) {
        calibrate(process, thread, GATE_SLOW);
        if (process->shared->clock == CLOCK_TSC) calibrate(process, thread, GATE_OPEN);
    }
    set_current_thread(process, own);
}
