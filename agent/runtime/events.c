/* Raw events, through a ring that the recorder drains, and the statistics of finished calls. */

#define FIRST_RING_EVENTS 512

/* One visit to the C code. */
typedef struct {
    Process *process;
    Thread *thread;
    word sp;
    u64 tick; /* the wall clock */
    i64 now;  /* the thread's own clock */
} Visit;

static u64 read_clock(Process *process) {
    word clock = process->shared->clock;
    return clock == CLOCK_TSC ? read_tsc() : read_system_clock(process, clock == CLOCK_CPU);
}

static int wants_every_event(Shared *shared) {
    return !shared->abandoned && (shared->all_events || (signed_word)shared->event_budget > 0);
}

/* Calibration blocks belong to no thread, so they store no events. */
static int take_events(Visit *visit, word count) {
    Shared *shared = visit->process->shared;
    if (!wants_every_event(shared) || !visit->thread->threads_served) return 0;
    if (!shared->all_events && (signed_word)fetch_add(&shared->event_budget, -count) <= (signed_word)count &&
        !shared->events_complete_until)
        shared->events_complete_until = visit->tick;
    return 1;
}

static int take_long_event(Visit *visit, i64 duration) {
    Shared *shared = visit->process->shared;
    if (duration < shared->long_event_ticks || !visit->thread->threads_served) return 0;
    if ((signed_word)shared->long_event_budget > 0 && (signed_word)fetch_add(&shared->long_event_budget, -1) > 0)
        return 1;
    reach_limit(shared, LIMIT_LONG_EVENTS);
    return 0;
}

/* Most threads store few events, so a ring begins as only its first part. The recorder takes it for a whole one,
   which must therefore fit in the arena. The first part stays intact for a recorder that is reading it. */
static int grow_ring(Process *process, Thread *thread) {
    Shared *shared = process->shared;
    word room = thread->ring ? RING_EVENTS : FIRST_RING_EVENTS, index;
    Event *ring;
    if (shared->size - shared->used < 2 * RING_EVENTS * sizeof(Event)) {
        reach_limit(shared, LIMIT_MEMORY);
        return 0;
    }
    if (!(ring = allocate(process, thread, room * sizeof(Event)))) return 0;
    for (index = 0; index < thread->ring_room * sizeof(Event) / WORD_SIZE; index++)
        ((word *)ring)[index] = ((word *)thread->ring)[index];
    thread->ring = ring;
    thread->ring_room = room;
    return 1;
}

static void store_event(Visit *visit, word slot, u32 depth, u64 entered, u64 left, i64 duration) {
    Thread *thread = visit->thread;
    Patience patience;
    Event *event;
    if (thread->ring_written % RING_EVENTS == thread->ring_room && !grow_ring(visit->process, thread)) return;
    patience.heartbeat = patience.silent_ns = 0;
    while (thread->ring_written - thread->ring_read >= RING_EVENTS)
        if (!wait_for_recorder(visit->process, &patience)) return;
    event = thread->ring + thread->ring_written % RING_EVENTS;
    ((u32 *)&event->what)[0] = slot;
    ((u32 *)&event->what)[1] = depth;
    event->entered = entered;
    event->left = left;
    event->duration = duration;
    thread->ring_written++;
}

static word bucket_of_duration(u64 duration) {
    word bucket = 0;
    if (duration > LONGEST_TICKS) duration = LONGEST_TICKS;
    for (; duration >= 16; bucket += 8) duration >>= 1;
    return bucket + (word)duration;
}

static void count_in_bucket(Visit *visit, Record *record, word bucket) {
    word call;
    for (call = 0; call < FIRST_CALLS && !record->histogram; call++)
        if (!record->first_buckets[call]) {
            record->first_buckets[call] = bucket + 1;
            return;
        }
    if (!record->histogram) record->histogram = allocate(visit->process, visit->thread, sizeof(Histogram));
    if (record->histogram) record->histogram->calls[bucket]++;
}

/* At a resume or a reset, the recorder clears each record's span, so that the next call comes here. */
static void note_duration(Visit *visit, Frame *frame, i64 duration, u64 left) {
    Shared *shared = visit->process->shared;
    Record *record = frame->node->record;
    SlowCall *first = (SlowCall *)record->slowest, *last = first + SLOWEST_CALLS - 1, *place;
    u64 ceiling;
    if (first->entered < shared->collecting_since) {
        for (place = first; place <= last; place++) place->duration = place->entered = 0;
        record->shortest = ~(u64)0;
    }
    count_in_bucket(visit, record, bucket_of_duration(duration));
    if ((u64)duration < record->shortest) record->shortest = duration;
    if (duration > last->duration || !last->entered) {
        for (place = last; place > first && (duration > place[-1].duration || !place[-1].entered); place--) {
            place->duration = place[-1].duration;
            place->entered = place[-1].entered;
            place->left = place[-1].left;
            place->node_index = place[-1].node_index;
        }
        place->duration = duration;
        place->entered = frame->entered;
        place->left = left;
        place->node_index = frame->node->index;
    }
    ceiling = last->entered && record->histogram ? last->duration + 1 : 0;
    if (ceiling > (u64)shared->long_event_ticks) ceiling = shared->long_event_ticks;
    if (ceiling > LONGEST_TICKS) ceiling = LONGEST_TICKS;
    record->span = ceiling > record->shortest ? ceiling - record->shortest : 0;
}
