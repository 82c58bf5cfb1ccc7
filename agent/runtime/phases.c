/* The calls of the functions that --phase names. Each outermost one is logged. While the recorder finds that cheap
   enough, the thread also waits at its start and its end, for every thread's figures to be copied. */

/* Returns whether the recorder has begun a phase. */
static word wait_at_boundary(Visit *visit, word boundary) {
    if (visit->process->shared->mail_owner == thread_id(visit->process)) return 0; /* this is a signal handler */
    visit->thread->held_at = visit->now + visit->thread->overhead;
    return serve_recorder(visit->process, 0, boundary);
}

/* Returns the marks for the call's frame. */
static word begin_phase(Visit *visit, word function) {
    Shared *shared = visit->process->shared;
    word is_awaited;
    if (shared->abandoned) return 0;
    if (!(shared->waits_at_phases >> function % PHASE_BITS & 1)) return MARK_PHASE;
    is_awaited = wait_at_boundary(visit, function);
    visit->tick = shared->clock == CLOCK_CPU ? read_tsc() : read_clock(visit->process); /* the call begins now */
    return is_awaited ? MARK_PHASE | MARK_AWAITED : MARK_PHASE;
}

static void end_phase(Visit *visit, Frame *frame, word marks, u64 left) {
    store_event(visit, frame->node->function, PHASE_EVENT, frame->entered, left, 0);
    if (marks & MARK_AWAITED) wait_at_boundary(visit, PHASE_ENDS);
}
