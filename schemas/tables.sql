-- The tables are private to the profiler; views.sql is the public interface.
-- Times are nanoseconds less the probe cost. A tick is a raw reading of the run's wall clock.

CREATE TABLE recording (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    command TEXT NOT NULL,
    argv TEXT NOT NULL,               -- JSON
    directory TEXT NOT NULL,          -- JSON, which can hold a name that is not UTF-8
    options TEXT NOT NULL,            -- JSON
    attached INTEGER NOT NULL,
    system TEXT NOT NULL,             -- the program's: linux or windows
    label TEXT,
    clock TEXT NOT NULL,              -- a value of --clock, or 'sample' for --sample
    has_counts INTEGER NOT NULL,
    has_times INTEGER NOT NULL,
    has_waits INTEGER NOT NULL,
    has_probe_cost INTEGER NOT NULL,
    started_at TEXT,                  -- ISO 8601, UTC
    start_tick INTEGER,
    tick_hz INTEGER,
    call_cost_ns REAL,
    line_cost_ns REAL,
    wall_ns INTEGER,
    exit_code INTEGER,
    events_dropped INTEGER NOT NULL DEFAULT 0,
    events_complete_until_ns INTEGER,
    status TEXT NOT NULL DEFAULT 'running',
    heartbeat INTEGER NOT NULL,       -- Unix time of the last commit
    sample_period_ns INTEGER,         -- the CPU time that a sample stands for, on average; NULL without samples
    follows_source INTEGER NOT NULL DEFAULT 0, -- inlined functions and library calls were measured
    collected_ns INTEGER,             -- the part of wall_ns that the figures cover; NULL unless paused or reset
    has_instructions INTEGER NOT NULL DEFAULT 0
);

-- What the reader should know about the run: limits reached, code not measured, biases.
CREATE TABLE notice (text TEXT PRIMARY KEY);

CREATE TABLE module (id INTEGER PRIMARY KEY, name TEXT NOT NULL, path TEXT NOT NULL, build_id TEXT);

CREATE TABLE source_file (id INTEGER PRIMARY KEY, path TEXT NOT NULL, filename TEXT NOT NULL);

-- Blocks of whole lines, each line ending in a line feed. A row a line takes a second for a large file.
CREATE TABLE source_text (
    file_id INTEGER NOT NULL REFERENCES source_file,
    first_line INTEGER NOT NULL,
    last_line INTEGER NOT NULL,
    text TEXT NOT NULL,
    UNIQUE (file_id, first_line, last_line)
);

CREATE TABLE function (
    id INTEGER PRIMARY KEY,
    module_id INTEGER REFERENCES module,
    name TEXT NOT NULL,
    signature TEXT NOT NULL,
    file_id INTEGER REFERENCES source_file,
    line INTEGER,
    measured INTEGER NOT NULL,        -- 0 for a function known only as a caller, or as a library call
    own INTEGER NOT NULL,             -- the user's code, not a system's or a runtime's
    also_inlined INTEGER NOT NULL,
    cut_at_tail_call INTEGER NOT NULL DEFAULT 0, -- some calls' time stops at a jump to unhooked code
    unprobed INTEGER NOT NULL DEFAULT 0,         -- selected, but it could run without its probes
    only_inlined INTEGER NOT NULL DEFAULT 0,     -- it has no code of its own
    fingerprint INTEGER               -- of a hooked function's machine code, less the addresses in it
);

CREATE TABLE skipped_function (name TEXT NOT NULL, file TEXT, reason TEXT NOT NULL);

CREATE TABLE code_line (
    id INTEGER PRIMARY KEY,
    function_id INTEGER NOT NULL REFERENCES function,
    file_id INTEGER NOT NULL REFERENCES source_file,
    line INTEGER NOT NULL,
    source TEXT                       -- that line of source_text
);
CREATE INDEX code_line_by_function ON code_line (function_id, file_id);

CREATE TABLE process (
    id INTEGER PRIMARY KEY,           -- in order of appearance; a pid may be used again
    pid INTEGER NOT NULL,
    parent_pid INTEGER,
    command TEXT,
    exit_code INTEGER
);

CREATE TABLE thread (
    id INTEGER PRIMARY KEY,           -- 1, 2, ... in order of appearance
    pid INTEGER,
    tid INTEGER,
    name TEXT,
    wall_ns INTEGER,
    cpu_ns INTEGER,
    process_id INTEGER REFERENCES process
);

-- Thread 0 holds the sums over all threads, since percentiles cannot be added up afterwards.
CREATE TABLE function_total (
    thread_id INTEGER NOT NULL,
    function_id INTEGER NOT NULL REFERENCES function,
    calls INTEGER, self_ns INTEGER, total_ns INTEGER, wait_ns INTEGER, overhead_ns INTEGER,
    min_ns INTEGER, p50_ns INTEGER, p99_ns INTEGER, max_ns INTEGER,
    timed_calls INTEGER, error_ns INTEGER, ready_ns INTEGER,
    inlined_calls INTEGER, library_ns INTEGER,
    doubts INTEGER,                   -- above 0 if inlined_calls may be wrong
    instructions INTEGER,
    PRIMARY KEY (thread_id, function_id)
) WITHOUT ROWID;

-- Call durations over all threads. A bucket holds the calls from low_ns up to high_ns.
CREATE TABLE duration_bucket (
    function_id INTEGER NOT NULL REFERENCES function,
    bucket INTEGER NOT NULL,
    low_ns INTEGER NOT NULL, high_ns INTEGER NOT NULL, calls INTEGER NOT NULL,
    PRIMARY KEY (function_id, bucket)
) WITHOUT ROWID;

-- Thread 0 holds only the error of the threads' sum. Errors add up as squares, and not every SQLite takes roots.
CREATE TABLE line_total (
    thread_id INTEGER NOT NULL,
    line_id INTEGER NOT NULL REFERENCES code_line,
    hits INTEGER, self_ns INTEGER, total_ns INTEGER, wait_ns INTEGER, overhead_ns INTEGER, error_ns INTEGER,
    library_ns INTEGER, instructions INTEGER,
    PRIMARY KEY (line_id, thread_id)
) WITHOUT ROWID;

CREATE TABLE call_site (
    id INTEGER PRIMARY KEY,
    caller_id INTEGER NOT NULL REFERENCES function,
    file_id INTEGER REFERENCES source_file,
    line INTEGER
);

CREATE TABLE call_total (
    thread_id INTEGER NOT NULL REFERENCES thread,
    site_id INTEGER NOT NULL REFERENCES call_site,
    callee_id INTEGER NOT NULL REFERENCES function,
    calls INTEGER, total_ns INTEGER,
    PRIMARY KEY (site_id, callee_id, thread_id)
) WITHOUT ROWID;

-- Calls from selected code to code that is not. self_ns is total_ns less the selected code that was called back.
CREATE TABLE library_total (
    thread_id INTEGER NOT NULL REFERENCES thread,
    site_id INTEGER NOT NULL REFERENCES call_site,
    callee_id INTEGER NOT NULL REFERENCES function,
    calls INTEGER, self_ns INTEGER, total_ns INTEGER,
    PRIMARY KEY (site_id, callee_id, thread_id)
) WITHOUT ROWID;

-- One node for each path of functions. A cycle that repeats itself is folded: see store/call_tree.py.
-- A parent's id is below its children's, and a node's total is the sum of the self times from it down.
CREATE TABLE tree_node (
    id INTEGER PRIMARY KEY,
    parent_id INTEGER REFERENCES tree_node,
    thread_id INTEGER NOT NULL REFERENCES thread,
    depth INTEGER NOT NULL,           -- 0 for a root
    function_id INTEGER NOT NULL REFERENCES function,
    calls INTEGER, self_ns INTEGER, total_ns INTEGER, wait_ns INTEGER,
    inlined INTEGER DEFAULT 0         -- reached only as inlined code
);

-- Each function's few longest timed calls on each thread, and then its longest stretches. The node gives the stack.
CREATE TABLE slow_call (
    thread_id INTEGER NOT NULL REFERENCES thread,
    function_id INTEGER NOT NULL REFERENCES function,
    place INTEGER NOT NULL,
    node_id INTEGER NOT NULL REFERENCES tree_node,
    start_tick INTEGER NOT NULL,
    duration_ns INTEGER NOT NULL,
    stretches INTEGER,                -- NULL for a timed call. Else it is a stretch of samples, and one of so many.
    PRIMARY KEY (thread_id, function_id, place)
) WITHOUT ROWID;

-- Where the time of a slow call went, by its samples. Rare paths share the node of a caller, and a call with many
-- rows is true only in its sums by node and by site.
-- Here and below, an id of 0 stands for none: the site's for rare lines, the callee's for the user's own code, and
-- the cause's for time on a processor.
CREATE TABLE slow_part (
    thread_id INTEGER NOT NULL, function_id INTEGER NOT NULL, start_tick INTEGER NOT NULL,
    node_id INTEGER NOT NULL,
    site_id INTEGER NOT NULL,         -- the innermost of the user's functions, with its line
    callee_id INTEGER NOT NULL,       -- what that has called
    cause_id INTEGER NOT NULL,
    time_ns INTEGER NOT NULL,
    PRIMARY KEY (thread_id, function_id, start_tick, node_id, site_id, callee_id, cause_id)
) WITHOUT ROWID;

-- The CPU time that samples found on each line, also without --lines. It tells what is usual.
CREATE TABLE site_total (
    thread_id INTEGER NOT NULL, site_id INTEGER NOT NULL, callee_id INTEGER NOT NULL, cpu_ns INTEGER NOT NULL,
    PRIMARY KEY (thread_id, site_id, callee_id)
) WITHOUT ROWID;

CREATE TABLE wait_cause (id INTEGER PRIMARY KEY, kind TEXT NOT NULL, object TEXT, holder_id INTEGER REFERENCES function);

-- The function is the one whose wait_ns holds the time. The site may be that of its caller, as in slow_part.
CREATE TABLE wait_total (
    thread_id INTEGER NOT NULL, function_id INTEGER NOT NULL, node_id INTEGER NOT NULL, site_id INTEGER NOT NULL,
    cause_id INTEGER NOT NULL REFERENCES wait_cause,
    wait_ns INTEGER NOT NULL,
    PRIMARY KEY (thread_id, function_id, node_id, site_id, cause_id)
) WITHOUT ROWID;

-- How many tenths of some time a thread spent running, and in each kind of wait.
CREATE TABLE activity (
    thread_id INTEGER NOT NULL, start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL,
    running INTEGER, lock INTEGER, io INTEGER, sleep INTEGER, idle INTEGER, cpu INTEGER, other INTEGER,
    PRIMARY KEY (thread_id, start_ns)
) WITHOUT ROWID;

CREATE TABLE phase_name (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL,
    lacks_threads INTEGER NOT NULL DEFAULT 0  -- some of these phases hold only the calling thread
);

CREATE TABLE phase (
    id INTEGER PRIMARY KEY, name_id INTEGER NOT NULL REFERENCES phase_name,
    start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL
);

-- What ran in some time, under one mark and within the calls of one function of --phase; 0 for none. Slices that
-- differ in those may cover the same time. The tables below have their figures, as the run's own do.
CREATE TABLE slice (
    id INTEGER PRIMARY KEY, start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL,
    mark_id INTEGER NOT NULL, phase_id INTEGER NOT NULL
);

CREATE TABLE slice_function (
    slice_id INTEGER NOT NULL, thread_id INTEGER NOT NULL, function_id INTEGER NOT NULL,
    calls INTEGER, self_ns INTEGER, total_ns INTEGER, wait_ns INTEGER, overhead_ns INTEGER, timed_calls INTEGER,
    ready_ns INTEGER, inlined_calls INTEGER, library_ns INTEGER, doubts INTEGER, instructions INTEGER,
    variance_us2 INTEGER,             -- the square of the error, in microseconds
    PRIMARY KEY (slice_id, thread_id, function_id)
) WITHOUT ROWID;

CREATE TABLE slice_line (
    slice_id INTEGER NOT NULL, thread_id INTEGER NOT NULL, line_id INTEGER NOT NULL,
    hits INTEGER, self_ns INTEGER, total_ns INTEGER, wait_ns INTEGER, overhead_ns INTEGER, library_ns INTEGER,
    instructions INTEGER, variance_us2 INTEGER,
    PRIMARY KEY (slice_id, thread_id, line_id)
) WITHOUT ROWID;

CREATE TABLE slice_call (
    slice_id INTEGER NOT NULL, thread_id INTEGER NOT NULL, site_id INTEGER NOT NULL, callee_id INTEGER NOT NULL,
    calls INTEGER, total_ns INTEGER,
    PRIMARY KEY (slice_id, thread_id, site_id, callee_id)
) WITHOUT ROWID;

CREATE TABLE slice_library (
    slice_id INTEGER NOT NULL, thread_id INTEGER NOT NULL, site_id INTEGER NOT NULL, callee_id INTEGER NOT NULL,
    calls INTEGER, self_ns INTEGER, total_ns INTEGER,
    PRIMARY KEY (slice_id, thread_id, site_id, callee_id)
) WITHOUT ROWID;

CREATE TABLE slice_node (
    slice_id INTEGER NOT NULL, node_id INTEGER NOT NULL,
    calls INTEGER, self_ns INTEGER, total_ns INTEGER, wait_ns INTEGER,
    PRIMARY KEY (slice_id, node_id)
) WITHOUT ROWID;

CREATE TABLE slice_wait (
    slice_id INTEGER NOT NULL, thread_id INTEGER NOT NULL, function_id INTEGER NOT NULL, node_id INTEGER NOT NULL,
    site_id INTEGER NOT NULL, cause_id INTEGER NOT NULL,
    wait_ns INTEGER,
    PRIMARY KEY (slice_id, thread_id, function_id, node_id, site_id, cause_id)
) WITHOUT ROWID;

-- An entry and its exit share a row, which halves the cost of storing them. `ticks` lie between the two.
CREATE TABLE call_event (
    thread_id INTEGER NOT NULL, function_id INTEGER NOT NULL, depth INTEGER NOT NULL,
    start_tick INTEGER NOT NULL, ticks INTEGER NOT NULL, duration_ns INTEGER NOT NULL
);

-- Stored entries that have no exit: the call is still running, or the thread or program ended inside it.
CREATE TABLE open_call (
    thread_id INTEGER NOT NULL, depth INTEGER NOT NULL, function_id INTEGER NOT NULL,
    start_tick INTEGER NOT NULL, duration_ns INTEGER NOT NULL,
    PRIMARY KEY (thread_id, depth)
) WITHOUT ROWID;

CREATE TABLE line_event (thread_id INTEGER NOT NULL, line_id INTEGER NOT NULL, tick INTEGER NOT NULL);

-- Every run of --repeat. All other tables hold the run of median wall time.
CREATE TABLE repeat_total (
    run INTEGER NOT NULL,
    wall_ns INTEGER,
    function_id INTEGER NOT NULL REFERENCES function,
    calls INTEGER, self_ns INTEGER, total_ns INTEGER, inlined_calls INTEGER,
    wait_ns INTEGER, ready_ns INTEGER, idle_ns INTEGER, instructions INTEGER,
    PRIMARY KEY (run, function_id)
) WITHOUT ROWID;
