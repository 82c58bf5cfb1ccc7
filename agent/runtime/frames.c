/* The shadow stack. This is the whole logic; routines.s repeats its common cases. */

#define SEARCHED_FRAMES 64

static word sp_of(Frame *frame) { return frame->sp + (frame->sp & 1); }

static word marks_of(Frame *frame) { return frame->sp & 1 ? frame->marks : 0; }

static int is_own_stack(Thread *thread, word sp) {
    return sp >= thread->stack_low && sp < thread->stack_high &&
           (sp < thread->signal_stack_low || sp >= thread->signal_stack_high);
}

/* Whether what ran at `earlier` is over, or suspended, now that the thread runs at `sp`. Stack pointers say
   nothing across stacks: a signal or fiber stack may lie above the thread's own, and runs on top of it. */
static int is_left_behind(Thread *thread, word earlier, word sp) {
    if (is_own_stack(thread, earlier)) return is_own_stack(thread, sp) && earlier < sp;
    return is_own_stack(thread, sp) || earlier < sp;
}

/* A guard has pushed a word when it compares. */
static void set_top(Thread *thread, Frame *frame) {
    thread->top = frame;
    thread->guard_sp = frame->sp - WORD_SIZE;
    thread->guard_function = frame->node->function;
}

static void switch_line(Visit *visit, i64 time, word line) {
    Thread *thread = visit->thread;
    if (visit->process->shared->times_lines) {
        LineSlots *slots = AT(LineSlots, thread, thread->line);
        slots->ticks += time - thread->last;
        slots->intervals++;
        thread->line = line;
    }
    thread->last = time;
}

static int grow_frames(Process *process, Thread *thread) {
    word count = thread->last_frame + 1 - thread->frames, index;
    Frame *frames;
    if (count >= MAX_DEPTH) {
        reach_limit(process->shared, LIMIT_DEPTH);
        return 0;
    }
    if (!(frames = allocate(process, thread, count * 8 * sizeof(Frame)))) return 0;
    for (index = 0; index < count * sizeof(Frame) / WORD_SIZE; index++)
        ((word *)frames)[index] = ((word *)thread->frames)[index];
    thread->top = frames + count - 1;
    thread->frames = frames;
    thread->last_frame = frames + count * 8 - 1;
    return 1;
}

static Frame *open_frame(Visit *visit, word function, word site, word sp, word return_address, word marks) {
    Thread *thread = visit->thread;
    Node *parent = thread->top->node->context, *node;
    Frame *frame;
    if (thread->top == thread->last_frame && !grow_frames(visit->process, thread)) return 0;
    if (!(node = find_node(visit->process, thread, parent, site, function))) return 0;
    if (node->parent != parent) marks |= MARK_MERGED;
    if (thread->paired && thread->top == thread->frames) marks |= MARK_INSIDE;
    if (node->flags & BEGINS_PHASE && !(marks & MARK_UNCOUNTED)) marks |= begin_phase(visit, function);
    frame = thread->top + 1;
    frame->sp = marks ? sp - 1 : sp;
    frame->marks = marks;
    frame->return_address = return_address;
    frame->node = node;
    frame->start = visit->now;
    frame->entered = visit->tick;
    frame->tail_site = 0;
    frame->line = thread->line;
    if (visit->process->shared->times_lines) AT(LineSlots, thread, frame->line)->active++;
    switch_line(visit, visit->now, (word)&AT(FunctionSlots, 0, function)->first_line);
    node->active++;
    node->record->active++;
    set_top(thread, frame);
    return frame;
}

static void close_frame(Visit *visit, i64 time) {
    Thread *thread = visit->thread;
    Shared *shared = visit->process->shared;
    Frame *frame = thread->top;
    Node *node = frame->node;
    word marks = marks_of(frame);
    i64 elapsed = time - frame->start, duration = elapsed < 0 ? 0 : elapsed;
    u64 left = shared->clock == CLOCK_CPU ? visit->tick : visit->tick - (visit->now - time);
    switch_line(visit, time, frame->line);
    set_top(thread, frame - 1);
    node->inclusive += elapsed;
    if (!--node->active) node->total += elapsed;
    if (!--node->record->active) node->record->total += elapsed;
    if (shared->times_lines && !--AT(LineSlots, thread, frame->line)->active)
        AT(LineSlots, thread, frame->line)->called += elapsed;
    if (marks & MARK_MERGED) {
        frame[-1].node->context->adjustment -= elapsed;
        node->parent->adjustment += elapsed;
    }
    if (!(marks & MARK_UNCOUNTED) && frame->entered >= shared->collecting_since) {
        note_duration(visit, frame, duration, left);
        if (marks & MARK_EVENT || take_long_event(visit, duration))
            store_event(visit, node->function, frame - thread->frames - 1, frame->entered, left, duration);
    }
    if (marks & MARK_PHASE) end_phase(visit, frame, marks, left);
}

static void close_above(Visit *visit, Frame *survivor, i64 time) {
    while (visit->thread->top > survivor) close_frame(visit, time);
}

static Frame *survivor_at(Visit *visit, word sp) {
    Thread *thread = visit->thread;
    Frame *frame = thread->top;
    if (frame > thread->frames && is_left_behind(thread, sp_of(frame), sp)) find_signal_stack(visit->process, thread);
    while (frame > thread->frames && is_left_behind(thread, sp_of(frame), sp)) frame--;
    return frame;
}

/* Unhooked code may have caught an exception and gone deeper again. Then it has overwritten the return
   address of the call by which it last entered hooked code. */
static Frame *survivor_by_return_address(Thread *thread, Frame *survivor) {
    Frame *frame = survivor;
    int searched;
    for (searched = 0; frame > thread->frames && searched < SEARCHED_FRAMES; frame--, searched++) {
        if (!frame->return_address || !is_own_stack(thread, sp_of(frame)) || !is_mapped_stack(sp_of(frame))) break;
        if (*(word *)sp_of(frame) != frame->return_address) {
            survivor = frame - 1;
            searched = 0;
        } else if (frame->node->flags & FROM_OUTSIDE && frame->node->site == frame->return_address) {
            break;
        }
    }
    return survivor;
}

/* Mutual tail calls would nest for ever, so a call that folds into one of the chain carries on there. */
static int rejoin_tail_chain(Visit *visit, word function, word site) {
    Thread *thread = visit->thread;
    Frame *frame = thread->top;
    Node *node = find_node(visit->process, thread, frame->node->context, site, function);
    if (!node) return 0;
    while (sp_of(frame) == visit->sp && frame->node->context != node->context) frame--;
    if (sp_of(frame) != visit->sp) return 0;
    node->calls++;
    close_above(visit, frame, visit->now);
    frame->tail_site = 0;
    switch_line(visit, visit->now, (word)&AT(FunctionSlots, 0, function)->first_line);
    if (take_events(visit, 2)) store_event(visit, function, frame - thread->frames, visit->tick, visit->tick, 0);
    return 1;
}

static int is_tail_call(Visit *visit) {
    Frame *top = visit->thread->top;
    return top->tail_site && sp_of(top) == visit->sp && top->return_address == *(word *)visit->sp;
}

/* Closes the calls that ended unseen, in unhooked code. Their exact end is unknown, so the last probe's time serves.
   */
static void close_dead_frames(Visit *visit, word sp) {
    Thread *thread = visit->thread;
    close_above(visit, survivor_by_return_address(thread, survivor_at(visit, sp)), thread->last);
}

static void close_dead_frames_at_entry(Visit *visit) {
    if (!is_tail_call(visit)) close_dead_frames(visit, visit->sp + 1);
}

static void enter(Visit *visit, word function) {
    Thread *thread = visit->thread;
    word return_address = *(word *)visit->sp, site = return_address;
    Frame *frame;
    if (is_tail_call(visit)) {
        site = thread->top->tail_site;
        if (rejoin_tail_chain(visit, function, site)) return;
    }
    frame = open_frame(visit, function, site, visit->sp, return_address, take_events(visit, 2) ? MARK_EVENT : 0);
    if (!frame) {
        count_without_node(visit->process->shared, thread, function);
        return;
    }
    /* Its site was counted while the probes still wrote to the discard block. */
    if (frame->marks & MARK_INSIDE && visit->process->shared->timers == TIMERS_THROTTLED)
        count_at_site(visit->process, thread, function, site, 1);
    if (site != return_address) frame->node->flags &= ~(u64)FROM_OUTSIDE;
    frame->node->calls++;
}

static void go_on_in_piece(Visit *visit, word function) {
    word return_address = *(word *)visit->sp;
    Frame *frame = open_frame(visit, function, return_address, visit->sp, return_address, MARK_UNCOUNTED);
    if (frame) frame->node->flags |= GOES_ON;
}

static void leave(Visit *visit) {
    Thread *thread = visit->thread;
    Frame *frame = thread->top, *match = 0;
    int searched;
    if (sp_of(frame) != visit->sp) {
        /* A frame that was opened in mid-call has no return address, and only a guess of its stack pointer. This exit
           is its own, so it ends now. Other frames ended unseen, at the last probe. */
        close_above(visit, survivor_at(visit, visit->sp), frame->return_address ? thread->last : visit->now);
        frame = thread->top;
    }
    for (searched = 0; frame > thread->frames && searched < SEARCHED_FRAMES; frame--, searched++) {
        if (sp_of(frame) == visit->sp) match = frame;
        else if (match) break;
        if (match) searched = 0;
    }
    if (match) close_above(visit, match - 1, visit->now);
}

/* A jump to unhooked code is still the function's time, if a probe will see the return. */
static void tail_out(Visit *visit, word site) {
    Frame *top = visit->thread->top, *first = top;
    if (sp_of(top) != visit->sp) {
        /* The function still has its stack frame, so this is no tail call but a jump to a cold part without a symbol.
           It may never come back, so the line gets its time now. */
        switch_line(visit, visit->now, visit->thread->line);
        return;
    }
    while (sp_of(first - 1) == visit->sp) first--;
    if (first->node->flags & RETURN_WATCHED) {
        top->tail_site = site;
    } else {
        for (; top >= first; top--) top->node->record->cut = 1;
        close_above(visit, first - 1, visit->now);
    }
}

/* Control is back in `function`, or with 0 in an unhooked caller: after a call, or at a landing pad. */
static void close_dead_frames_at_return(Visit *visit, int caught) {
    Thread *thread = visit->thread;
    Frame *top = thread->top, *survivor;
    int left_by_tail_call = top->tail_site && sp_of(top) + WORD_SIZE == visit->sp;
    if (left_by_tail_call) for (survivor = top; sp_of(survivor) == sp_of(top);) survivor--;
    else survivor = survivor_at(visit, visit->sp);
    if (survivor == top) return;
    /* If unhooked code called the dead frames, they ended there at an unknown time, and the last probe's serves. */
    if (caught || top->tail_site || !(survivor[1].node->flags & FROM_OUTSIDE)) close_above(visit, survivor, visit->now);
    else close_above(visit, survivor, thread->last);
}

/* After a fiber switch, a fork or an attach, the function may have no frame. */
static void resume(Visit *visit, word function) {
    if (function && visit->thread->top->node->function != function)
        open_frame(visit, function, 0, visit->sp, 0, MARK_UNCOUNTED);
}

static void line(Visit *visit, word slot) {
    switch_line(visit, visit->now, slot);
    pace_line(visit, slot);
    if (take_events(visit, 1)) store_event(visit, slot, LINE_EVENT, visit->tick, 0, 0);
}

/* A signal handler jumped out of a probe that was half done. */
static void recount_active(Shared *shared, Thread *thread) {
    word index;
    Frame *frame;
    set_top(thread, thread->top);
    for (index = 1; index < thread->node_count; index++) {
        node_at(thread, index)->active = 0;
        node_at(thread, index)->record->active = 0;
    }
    for (frame = thread->top; frame > thread->frames; frame--) {
        frame->node->active++;
        frame->node->record->active++;
    }
    if (!shared->times_lines) return;
    AT(LineSlots, thread, thread->line)->active = 0;
    for (frame = thread->top; frame > thread->frames; frame--) AT(LineSlots, thread, frame->line)->active = 0;
    for (frame = thread->top; frame > thread->frames; frame--) AT(LineSlots, thread, frame->line)->active++;
}
