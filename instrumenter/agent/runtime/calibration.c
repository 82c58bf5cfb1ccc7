/* Measures what the probes cost, on a block that nobody reads. The recorder takes the medians. */

static i64 time_loop(Process *process, Thread *thread, word loop, word gate) {
    i64 start;
    thread->gate = gate;
    start = read_clock(process) - thread->skew;
    ((void (*)(void))loop)();
    return read_clock(process) - thread->skew - start;
}

static void calibrate(Process *process, word sp) {
    Shared *shared = process->shared;
    Calibration *batch = (Calibration *)shared->calibration, *end = batch + CALIBRATION_BATCHES;
    Thread *own = current_thread(process), *thread = new_block(process);
    word fast = shared->clock == CLOCK_TSC ? GATE_OPEN : GATE_DETOUR;
    Record *record;
    process->has_xsave = has_xsave();
    shared->overflow = new_block(process);
    if (!thread || !(record = record_of(process, thread, sizeof(Thread)))) return;
    find_stack(process, thread, sp);
    set_current_thread(process, thread);
    for (; batch < end; batch++) {
        batch->bare = time_loop(process, thread, process->bare_loop, fast);
        record->total = 0;
        batch->calls = time_loop(process, thread, process->call_loop, fast);
        batch->within_calls = record->total;
        batch->lines = time_loop(process, thread, process->line_loop, fast);
        batch->returns = time_loop(process, thread, process->return_loop, fast);
        record->total = 0;
        batch->detours = time_loop(process, thread, process->call_loop, GATE_DETOUR);
        batch->within_detours = record->total;
    }
    set_current_thread(process, own);
}
