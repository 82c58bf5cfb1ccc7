/* A forked child gets a block of its own. It is made before the fork, while the parent's shadow stack, which
   both will share, still holds still. */

static void before_fork(Process *process) {
    Thread *parent = current_thread(process), *child = reserve_block(process);
    word count, index;
    thread_words(process)[1] = child;
    if (!child || !parent || parent->is_discard) return;
    count = parent->top - parent->frames;
    if (!(child->seeds = allocate(process, child, count * sizeof(Seed)))) return;
    for (index = 0; index < count; index++) {
        Seed *seed = child->seeds + index;
        Frame *frame = parent->frames + index + 1;
        seed->function = frame->node->function;
        seed->site = frame->node->site;
        seed->sp = sp_of(frame);
        seed->return_address = frame->return_address;
    }
    child->seed_count = count;
}

static void after_fork(Process *process, word sp) {
    Thread *child = thread_words(process)[1];
    if (child) settle(process, child, sp);
    else set_current_thread(process, process->shared->overflow);
}

static void serve_system(Request *request) {
    if (request->operation == OP_BEFORE_FORK) before_fork(request->process);
    else if (request->operation == OP_WIDEN_BLOCKS) widen_blocks(request->process);
    else after_fork(request->process, request->sp);
}
