-- The run of format_1.sql as format 2 stores it. Fixed once released.
PRAGMA application_id = 1229869908;
PRAGMA user_version = 2;
BEGIN TRANSACTION;
CREATE TABLE activity (
    thread_id INTEGER NOT NULL, start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL,
    running INTEGER, lock INTEGER, io INTEGER, sleep INTEGER, idle INTEGER, cpu INTEGER, other INTEGER,
    PRIMARY KEY (thread_id, start_ns)
) WITHOUT ROWID;
CREATE TABLE call_event (
    thread_id INTEGER NOT NULL, function_id INTEGER NOT NULL, depth INTEGER NOT NULL,
    start_tick INTEGER NOT NULL, ticks INTEGER NOT NULL, duration_ns INTEGER NOT NULL
);
INSERT INTO "call_event" VALUES(1,1,1,32501695676890,2962,129);
INSERT INTO "call_event" VALUES(1,1,1,32501695682220,1902,75);
INSERT INTO "call_event" VALUES(1,1,1,32501695685884,1582,68);
INSERT INTO "call_event" VALUES(1,2,0,32501695633572,55746,1497);
CREATE TABLE call_site (
    id INTEGER PRIMARY KEY,
    caller_id INTEGER NOT NULL REFERENCES function,
    file_id INTEGER REFERENCES source_file,
    line INTEGER
);
INSERT INTO "call_site" VALUES(1,3,2,58);
INSERT INTO "call_site" VALUES(2,2,1,10);
CREATE TABLE call_total (
    thread_id INTEGER NOT NULL REFERENCES thread,
    site_id INTEGER NOT NULL REFERENCES call_site,
    callee_id INTEGER NOT NULL REFERENCES function,
    calls INTEGER, total_ns INTEGER,
    PRIMARY KEY (site_id, callee_id, thread_id)
) WITHOUT ROWID;
INSERT INTO "call_total" VALUES(1,1,2,1,1497);
INSERT INTO "call_total" VALUES(1,2,1,3,273);
CREATE TABLE code_line (
    id INTEGER PRIMARY KEY,
    function_id INTEGER NOT NULL REFERENCES function,
    file_id INTEGER NOT NULL REFERENCES source_file,
    line INTEGER NOT NULL,
    source TEXT                       -- that line of source_text
);
INSERT INTO "code_line" VALUES(1,1,1,2,'{');
INSERT INTO "code_line" VALUES(2,1,1,3,'    return n * n;');
INSERT INTO "code_line" VALUES(3,1,1,4,'}');
INSERT INTO "code_line" VALUES(4,2,1,7,'{');
INSERT INTO "code_line" VALUES(5,2,1,8,'    int sum = 0;');
INSERT INTO "code_line" VALUES(6,2,1,9,'    for (int n = 0; n < 3; n++)');
INSERT INTO "code_line" VALUES(7,2,1,10,'        sum += square(n);');
INSERT INTO "code_line" VALUES(8,2,1,11,'    return sum != 5;');
INSERT INTO "code_line" VALUES(9,2,1,12,'}');
CREATE TABLE duration_bucket (
    function_id INTEGER NOT NULL REFERENCES function,
    bucket INTEGER NOT NULL,
    low_ns INTEGER NOT NULL, high_ns INTEGER NOT NULL, calls INTEGER NOT NULL,
    PRIMARY KEY (function_id, bucket)
) WITHOUT ROWID;
INSERT INTO "duration_bucket" VALUES(1,40,64,72,1);
INSERT INTO "duration_bucket" VALUES(1,41,72,80,1);
INSERT INTO "duration_bucket" VALUES(1,48,128,144,1);
INSERT INTO "duration_bucket" VALUES(2,75,1411,1540,1);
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
INSERT INTO "function" VALUES(1,1,'square','square',1,1,1,1,0,0,0,0,NULL);
INSERT INTO "function" VALUES(2,1,'main','main',1,6,1,1,0,0,0,0,NULL);
INSERT INTO "function" VALUES(3,2,'__libc_start_call_main','__libc_start_call_main',2,23,0,0,0,0,0,0,NULL);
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
INSERT INTO "function_total" VALUES(0,1,3,273,273,NULL,2958,68,76,129,129,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "function_total" VALUES(0,2,1,1224,1497,NULL,3167,1497,1497,1497,1497,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "function_total" VALUES(1,1,3,273,273,NULL,2958,68,76,129,129,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "function_total" VALUES(1,2,1,1224,1497,NULL,3167,1497,1497,1497,1497,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE library_total (
    thread_id INTEGER NOT NULL REFERENCES thread,
    site_id INTEGER NOT NULL REFERENCES call_site,
    callee_id INTEGER NOT NULL REFERENCES function,
    calls INTEGER, self_ns INTEGER, total_ns INTEGER,
    PRIMARY KEY (site_id, callee_id, thread_id)
) WITHOUT ROWID;
CREATE TABLE line_event (thread_id INTEGER NOT NULL, line_id INTEGER NOT NULL, tick INTEGER NOT NULL);
INSERT INTO "line_event" VALUES(1,5,32501695657898);
INSERT INTO "line_event" VALUES(1,6,32501695675370);
INSERT INTO "line_event" VALUES(1,7,32501695676172);
INSERT INTO "line_event" VALUES(1,2,32501695678876);
INSERT INTO "line_event" VALUES(1,3,32501695679364);
INSERT INTO "line_event" VALUES(1,6,32501695681246);
INSERT INTO "line_event" VALUES(1,7,32501695681754);
INSERT INTO "line_event" VALUES(1,2,32501695683208);
INSERT INTO "line_event" VALUES(1,3,32501695683638);
INSERT INTO "line_event" VALUES(1,6,32501695685010);
INSERT INTO "line_event" VALUES(1,7,32501695685462);
INSERT INTO "line_event" VALUES(1,2,32501695686606);
INSERT INTO "line_event" VALUES(1,3,32501695687044);
INSERT INTO "line_event" VALUES(1,6,32501695688204);
INSERT INTO "line_event" VALUES(1,8,32501695688686);
INSERT INTO "line_event" VALUES(1,9,32501695689004);
CREATE TABLE line_total (
    thread_id INTEGER NOT NULL,
    line_id INTEGER NOT NULL REFERENCES code_line,
    hits INTEGER, self_ns INTEGER, total_ns INTEGER, wait_ns INTEGER, overhead_ns INTEGER, error_ns INTEGER,
    library_ns INTEGER, instructions INTEGER,
    PRIMARY KEY (line_id, thread_id)
) WITHOUT ROWID;
INSERT INTO "line_total" VALUES(1,1,3,64,64,NULL,986,NULL,NULL,NULL);
INSERT INTO "line_total" VALUES(1,2,3,92,92,NULL,986,NULL,NULL,NULL);
INSERT INTO "line_total" VALUES(1,3,3,117,117,NULL,986,NULL,NULL,NULL);
INSERT INTO "line_total" VALUES(1,4,1,385,385,NULL,226,NULL,NULL,NULL);
INSERT INTO "line_total" VALUES(1,5,1,202,202,NULL,226,NULL,NULL,NULL);
INSERT INTO "line_total" VALUES(1,6,4,289,289,NULL,904,NULL,NULL,NULL);
INSERT INTO "line_total" VALUES(1,7,3,341,614,NULL,1359,NULL,NULL,NULL);
INSERT INTO "line_total" VALUES(1,8,1,5,5,NULL,226,NULL,NULL,NULL);
INSERT INTO "line_total" VALUES(1,9,1,2,2,NULL,226,NULL,NULL,NULL);
CREATE TABLE module (id INTEGER PRIMARY KEY, name TEXT NOT NULL, path TEXT NOT NULL, build_id TEXT);
INSERT INTO "module" VALUES(1,'app','/project/app','05c642e7e67da7ce64f25fd10461e19032b8b5fd');
INSERT INTO "module" VALUES(2,'libc.so.6','/usr/lib/x86_64-linux-gnu/libc.so.6','f87f3a7b85ecfce76226e7540bdc6dff59f799d7');
CREATE TABLE notice (text TEXT PRIMARY KEY);
INSERT INTO "notice" VALUES('Left out 1 function of third-party code; --third-party keeps such code.');
CREATE TABLE open_call (
    thread_id INTEGER NOT NULL, depth INTEGER NOT NULL, function_id INTEGER NOT NULL,
    start_tick INTEGER NOT NULL, duration_ns INTEGER NOT NULL,
    PRIMARY KEY (thread_id, depth)
) WITHOUT ROWID;
CREATE TABLE phase (
    id INTEGER PRIMARY KEY, name_id INTEGER NOT NULL REFERENCES phase_name,
    start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL
);
CREATE TABLE phase_name (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL,
    lacks_threads INTEGER NOT NULL DEFAULT 0  -- some of these phases hold only the calling thread
);
CREATE TABLE process (
    id INTEGER PRIMARY KEY,           -- in order of appearance; a pid may be used again
    pid INTEGER NOT NULL,
    parent_pid INTEGER,
    command TEXT,
    exit_code INTEGER
);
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
INSERT INTO "recording" VALUES(1,'./app','["./app"]','"/project"','{"only": [], "exclude": [], "function": [], "exclude_function": [], "module": [], "third_party": false, "symbols": [], "source_dir": [], "lines": true, "clock": "tsc", "sample": false, "rate": 1000, "inside": [], "events": null, "repeat": 2, "duration": null, "label": "first"}',0,'linux','first','tsc',1,1,0,1,'2026-12-25T15:42:50.510931Z',32501694593357,1995311873,5.51292264074048361539e+01,1.80422922787870376737e+01,1368385,0,0,1368377,'complete',1798213371,NULL,0,NULL,0);
CREATE TABLE repeat_total (
    run INTEGER NOT NULL,
    wall_ns INTEGER,
    function_id INTEGER NOT NULL REFERENCES function,
    calls INTEGER, self_ns INTEGER, total_ns INTEGER, inlined_calls INTEGER,
    wait_ns INTEGER, ready_ns INTEGER, idle_ns INTEGER, instructions INTEGER,
    PRIMARY KEY (run, function_id)
) WITHOUT ROWID;
INSERT INTO "repeat_total" VALUES(1,1368385,1,3,273,273,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "repeat_total" VALUES(1,1368385,2,1,1224,1497,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "repeat_total" VALUES(2,2219253,1,3,761,761,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "repeat_total" VALUES(2,2219253,2,1,1835,2596,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE site_total (
    thread_id INTEGER NOT NULL, site_id INTEGER NOT NULL, callee_id INTEGER NOT NULL, cpu_ns INTEGER NOT NULL,
    PRIMARY KEY (thread_id, site_id, callee_id)
) WITHOUT ROWID;
CREATE TABLE skipped_function (name TEXT NOT NULL, file TEXT, reason TEXT NOT NULL);
CREATE TABLE slice (
    id INTEGER PRIMARY KEY, start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL,
    mark_id INTEGER NOT NULL, phase_id INTEGER NOT NULL
);
CREATE TABLE slice_call (
    slice_id INTEGER NOT NULL, thread_id INTEGER NOT NULL, site_id INTEGER NOT NULL, callee_id INTEGER NOT NULL,
    calls INTEGER, total_ns INTEGER,
    PRIMARY KEY (slice_id, thread_id, site_id, callee_id)
) WITHOUT ROWID;
CREATE TABLE slice_function (
    slice_id INTEGER NOT NULL, thread_id INTEGER NOT NULL, function_id INTEGER NOT NULL,
    calls INTEGER, self_ns INTEGER, total_ns INTEGER, wait_ns INTEGER, overhead_ns INTEGER, timed_calls INTEGER,
    ready_ns INTEGER, inlined_calls INTEGER, library_ns INTEGER, doubts INTEGER, instructions INTEGER,
    variance_us2 INTEGER,             -- the square of the error, in microseconds
    PRIMARY KEY (slice_id, thread_id, function_id)
) WITHOUT ROWID;
CREATE TABLE slice_library (
    slice_id INTEGER NOT NULL, thread_id INTEGER NOT NULL, site_id INTEGER NOT NULL, callee_id INTEGER NOT NULL,
    calls INTEGER, self_ns INTEGER, total_ns INTEGER,
    PRIMARY KEY (slice_id, thread_id, site_id, callee_id)
) WITHOUT ROWID;
CREATE TABLE slice_line (
    slice_id INTEGER NOT NULL, thread_id INTEGER NOT NULL, line_id INTEGER NOT NULL,
    hits INTEGER, self_ns INTEGER, total_ns INTEGER, wait_ns INTEGER, overhead_ns INTEGER, library_ns INTEGER,
    instructions INTEGER, variance_us2 INTEGER,
    PRIMARY KEY (slice_id, thread_id, line_id)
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
INSERT INTO "slow_call" VALUES(1,1,0,2,32501695676890,129,NULL);
INSERT INTO "slow_call" VALUES(1,1,1,2,32501695682220,75,NULL);
INSERT INTO "slow_call" VALUES(1,1,2,2,32501695685884,68,NULL);
INSERT INTO "slow_call" VALUES(1,2,0,1,32501695633572,1497,NULL);
CREATE TABLE slow_part (
    thread_id INTEGER NOT NULL, function_id INTEGER NOT NULL, start_tick INTEGER NOT NULL,
    node_id INTEGER NOT NULL,
    site_id INTEGER NOT NULL,         -- the innermost of the user's functions, with its line
    callee_id INTEGER NOT NULL,       -- what that has called
    cause_id INTEGER NOT NULL,
    time_ns INTEGER NOT NULL,
    PRIMARY KEY (thread_id, function_id, start_tick, node_id, site_id, callee_id, cause_id)
) WITHOUT ROWID;
CREATE TABLE source_file (id INTEGER PRIMARY KEY, path TEXT NOT NULL, filename TEXT NOT NULL);
INSERT INTO "source_file" VALUES(1,'/project/app.c','app.c');
INSERT INTO "source_file" VALUES(2,'sysdeps/nptl/libc_start_call_main.h','libc_start_call_main.h');
CREATE TABLE source_text (
    file_id INTEGER NOT NULL REFERENCES source_file,
    first_line INTEGER NOT NULL,
    last_line INTEGER NOT NULL,
    text TEXT NOT NULL,
    UNIQUE (file_id, first_line, last_line)
);
INSERT INTO "source_text" VALUES(1,1,12,'int square(int n)
{
    return n * n;
}

int main(void)
{
    int sum = 0;
    for (int n = 0; n < 3; n++)
        sum += square(n);
    return sum != 5;
}
');
CREATE TABLE thread (
    id INTEGER PRIMARY KEY,           -- 1, 2, ... in order of appearance
    pid INTEGER,
    tid INTEGER,
    name TEXT,
    wall_ns INTEGER,
    cpu_ns INTEGER,
    process_id INTEGER REFERENCES process
);
INSERT INTO "thread" VALUES(1,8360,8360,'app',559109,151991,NULL);
CREATE TABLE tree_node (
    id INTEGER PRIMARY KEY,
    parent_id INTEGER REFERENCES tree_node,
    thread_id INTEGER NOT NULL REFERENCES thread,
    depth INTEGER NOT NULL,           -- 0 for a root
    function_id INTEGER NOT NULL REFERENCES function,
    calls INTEGER, self_ns INTEGER, total_ns INTEGER, wait_ns INTEGER,
    inlined INTEGER DEFAULT 0         -- reached only as inlined code
);
INSERT INTO "tree_node" VALUES(1,NULL,1,0,2,1,1224,1497,NULL,0);
INSERT INTO "tree_node" VALUES(2,1,1,1,1,3,273,273,NULL,0);
CREATE TABLE wait_cause (id INTEGER PRIMARY KEY, kind TEXT NOT NULL, object TEXT, holder_id INTEGER REFERENCES function);
CREATE TABLE wait_total (
    thread_id INTEGER NOT NULL, function_id INTEGER NOT NULL, node_id INTEGER NOT NULL, site_id INTEGER NOT NULL,
    cause_id INTEGER NOT NULL REFERENCES wait_cause,
    wait_ns INTEGER NOT NULL,
    PRIMARY KEY (thread_id, function_id, node_id, site_id, cause_id)
) WITHOUT ROWID;
CREATE INDEX code_line_by_function ON code_line (function_id, file_id);
CREATE VIEW run AS
SELECT command, options, label, started_at, clock,
       CASE WHEN clock <> 'monotonic' THEN tick_hz END AS tsc_hz,
       wall_ns, exit_code, events_dropped, events_complete_until_ns,
       CASE WHEN status = 'running' AND heartbeat < CAST(strftime('%s', 'now') AS INTEGER) - 4
            THEN 'interrupted' ELSE status END AS status
FROM recording;
CREATE VIEW functions AS
SELECT f.id, f.name, f.signature, m.name AS module, s.path AS file, s.filename, f.line,
       CASE WHEN r.has_counts AND NOT f.unprobed THEN coalesce(t.calls, 0) END AS calls,
       CASE WHEN r.has_times AND (t.function_id OR NOT f.unprobed) THEN coalesce(t.self_ns, 0) END AS self_ns,
       CASE WHEN r.has_times AND (t.function_id OR NOT f.unprobed) THEN coalesce(t.total_ns, 0) END AS total_ns,
       CASE WHEN r.has_waits AND (t.function_id OR NOT f.unprobed) THEN coalesce(t.wait_ns, 0) END AS wait_ns,
       CASE WHEN r.has_probe_cost AND NOT f.unprobed THEN coalesce(t.overhead_ns, 0) END AS overhead_ns,
       CASE WHEN r.has_times THEN t.min_ns END AS min_ns,
       CASE WHEN r.has_times THEN t.p50_ns END AS p50_ns,
       CASE WHEN r.has_times THEN t.p99_ns END AS p99_ns,
       CASE WHEN r.has_times THEN t.max_ns END AS max_ns,
       CASE WHEN r.has_probe_cost AND NOT f.unprobed THEN coalesce(t.timed_calls, t.calls, 0) END AS timed_calls,
       CASE WHEN r.has_times AND (t.function_id OR NOT f.unprobed) THEN coalesce(
           t.error_ns, CASE WHEN r.has_probe_cost OR t.function_id IS NULL THEN 0 ELSE r.sample_period_ns END
       ) END AS error_ns,
       CASE WHEN r.clock = 'auto' AND NOT f.unprobed THEN coalesce(t.ready_ns, 0) END AS ready_ns,
       CASE WHEN r.follows_source AND r.has_counts AND NOT f.unprobed
            THEN coalesce(t.inlined_calls, 0) END AS inlined_calls,
       CASE WHEN r.follows_source AND r.has_times AND r.sample_period_ns AND (t.function_id OR NOT f.unprobed)
            THEN coalesce(t.library_ns, 0) END AS library_ns,
       CASE WHEN r.follows_source AND r.has_counts AND NOT f.unprobed
            THEN coalesce(t.doubts, 0) > 0 END AS inlined_calls_in_doubt,
       CASE WHEN r.has_waits AND (t.function_id OR NOT f.unprobed) AND EXISTS (SELECT 1 FROM slice)
            THEN coalesce(i.idle_ns, 0) END AS idle_ns,
       CASE WHEN r.has_instructions AND NOT f.unprobed AND EXISTS (SELECT 1 FROM code_line WHERE function_id = f.id)
            THEN coalesce(t.instructions, 0) END AS instructions
FROM recording r
CROSS JOIN function f
LEFT JOIN module m ON m.id = f.module_id
LEFT JOIN source_file s ON s.id = f.file_id
LEFT JOIN function_total t ON t.thread_id = 0 AND t.function_id = f.id
    AND (NOT f.unprobed OR r.clock = 'sampled' AND t.total_ns > 0)
LEFT JOIN (
    SELECT function_id, sum(wait_ns) AS idle_ns
    FROM wait_total JOIN wait_cause c ON c.id = cause_id AND c.kind = 'idle' GROUP BY function_id
) i ON i.function_id = f.id
WHERE f.measured;
CREATE VIEW lines AS
SELECT s.path AS file, s.filename, l.line, f.name AS function,
       CASE WHEN r.has_counts AND json_extract(r.options, '$.lines') AND NOT f.unprobed
            THEN coalesce(sum(t.hits), 0) END AS hits,
       CASE WHEN r.has_times AND (t.line_id OR NOT f.unprobed) THEN coalesce(sum(t.self_ns), 0) END AS self_ns,
       CASE WHEN r.has_times AND (t.line_id OR NOT f.unprobed) THEN coalesce(sum(t.total_ns), 0) END AS total_ns,
       CASE WHEN r.has_probe_cost AND NOT f.unprobed THEN coalesce(sum(t.overhead_ns), 0) END AS overhead_ns,
       l.source,
       CASE WHEN r.has_waits AND (t.line_id OR NOT f.unprobed) THEN coalesce(sum(t.wait_ns), 0) END AS wait_ns,
       l.function_id,
       CASE WHEN r.has_times AND (t.line_id OR NOT f.unprobed) THEN coalesce(
           max(t.error_ns), CASE WHEN r.has_probe_cost OR t.line_id IS NULL THEN 0 ELSE r.sample_period_ns END
       ) END AS error_ns,
       CASE WHEN r.follows_source AND r.has_times AND r.sample_period_ns AND (t.line_id OR NOT f.unprobed)
            THEN coalesce(sum(t.library_ns), 0) END AS library_ns,
       CASE WHEN r.has_instructions AND NOT f.unprobed THEN coalesce(sum(t.instructions), 0) END AS instructions
FROM recording r
CROSS JOIN code_line l
JOIN function f ON f.id = l.function_id
JOIN source_file s ON s.id = l.file_id
LEFT JOIN line_total t ON t.line_id = l.id AND (NOT f.unprobed OR r.clock = 'sampled' AND t.total_ns > 0)
GROUP BY l.id;
CREATE VIEW callers AS
SELECT caller.name AS caller, callee.name AS callee, s.filename, c.line,
       CASE WHEN r.has_counts THEN sum(t.calls) END AS calls,
       CASE WHEN r.has_times THEN coalesce(sum(t.total_ns), 0) END AS total_ns,
       c.caller_id, t.callee_id
FROM recording r
CROSS JOIN call_total t
JOIN call_site c ON c.id = t.site_id
JOIN function caller ON caller.id = c.caller_id
JOIN function callee ON callee.id = t.callee_id
LEFT JOIN source_file s ON s.id = c.file_id
GROUP BY t.site_id, t.callee_id;
CREATE VIEW library_calls AS
SELECT caller.name AS caller, callee.name AS callee, m.name AS module, s.filename, c.line,
       CASE WHEN r.has_counts THEN sum(t.calls) END AS calls,
       CASE WHEN r.has_times AND r.sample_period_ns THEN coalesce(sum(t.total_ns), 0) END AS total_ns,
       c.caller_id,
       CASE WHEN r.has_times AND r.sample_period_ns THEN coalesce(sum(t.self_ns), 0) END AS self_ns,
       s.path AS file, t.callee_id
FROM recording r
CROSS JOIN library_total t
JOIN call_site c ON c.id = t.site_id
JOIN function caller ON caller.id = c.caller_id
JOIN function callee ON callee.id = t.callee_id
LEFT JOIN module m ON m.id = callee.module_id
LEFT JOIN source_file s ON s.id = c.file_id
GROUP BY t.site_id, t.callee_id;
CREATE VIEW call_tree AS
SELECT n.id, n.parent_id, n.thread_id AS thread, n.depth, f.name AS function,
       CASE WHEN r.has_counts AND r.clock <> 'sampled' THEN n.calls END AS calls,
       CASE WHEN r.has_times THEN n.self_ns END AS self_ns,
       CASE WHEN r.has_times THEN n.total_ns END AS total_ns,
       CASE WHEN r.has_waits THEN n.wait_ns END AS wait_ns,
       n.function_id, coalesce(n.inlined, 0) AS inlined
FROM recording r
CROSS JOIN tree_node n
JOIN function f ON f.id = n.function_id;
CREATE VIEW waits AS
SELECT w.thread_id AS thread, f.name AS function, s.filename, p.line, c.kind, c.object, h.name AS holder,
       sum(w.wait_ns) AS wait_ns, f.id AS function_id, c.holder_id
FROM wait_total w
JOIN wait_cause c ON c.id = w.cause_id
LEFT JOIN call_site p ON p.id = w.site_id
JOIN function f ON f.id = coalesce(p.caller_id, w.function_id)
LEFT JOIN source_file s ON s.id = p.file_id
LEFT JOIN function h ON h.id = c.holder_id
GROUP BY w.thread_id, f.id, p.file_id, p.line, w.cause_id
ORDER BY c.kind = 'idle', sum(sum(w.wait_ns)) OVER (PARTITION BY f.id, p.file_id, p.line, w.cause_id) DESC,
         sum(w.wait_ns) DESC;
CREATE VIEW phases AS
SELECT p.id, n.name, p.start_ns, p.end_ns
FROM phase p JOIN phase_name n ON n.id = p.name_id
ORDER BY p.id;
CREATE VIEW phase_functions AS
SELECT n.name AS phase, f.name AS function,
       CASE WHEN r.has_counts THEN sum(t.calls) END AS calls,
       CASE WHEN r.has_times THEN sum(t.self_ns) END AS self_ns,
       CASE WHEN r.has_times THEN sum(t.total_ns) END AS total_ns,
       CASE WHEN r.has_waits THEN sum(t.wait_ns) END AS wait_ns,
       t.function_id,
       CASE WHEN r.follows_source AND r.has_counts THEN sum(t.inlined_calls) END AS inlined_calls,
       CASE WHEN r.has_counts THEN sum(t.doubts) > 0 END AS calls_in_doubt
FROM recording r
CROSS JOIN phase_name n
JOIN slice s ON n.id IN (s.mark_id, s.phase_id)
JOIN slice_function t ON t.slice_id = s.id
JOIN function f ON f.id = t.function_id AND f.measured AND NOT f.unprobed
GROUP BY n.id, t.function_id;
CREATE VIEW events AS
SELECT e.thread_id AS thread,
       CASE WHEN r.clock <> 'monotonic' THEN e.tick END AS tsc,
       max(0, CAST((e.tick - r.start_tick) * 1e9 / r.tick_hz AS INTEGER)) AS time_ns,
       e.kind, f.name AS function, e.line, e.function_id
FROM (
    SELECT thread_id, start_tick AS tick, 'enter' AS kind, function_id, NULL AS line,
           1 AS phase, depth AS nesting
    FROM call_event
    UNION ALL
    SELECT thread_id, start_tick, 'enter', function_id, NULL, 1, depth FROM open_call
    UNION ALL
    SELECT thread_id, start_tick + ticks, 'exit', function_id, NULL,
           CASE WHEN ticks > 0 THEN 0 ELSE 3 END, -depth
    FROM call_event
    UNION ALL
    SELECT v.thread_id, v.tick, 'line', l.function_id, l.line, 2, v.rowid
    FROM line_event v JOIN code_line l ON l.id = v.line_id
) e
CROSS JOIN recording r
JOIN function f ON f.id = e.function_id
ORDER BY e.tick, e.thread_id, e.phase, e.nesting;
CREATE VIEW calls AS
SELECT c.thread_id AS thread, f.name AS function, c.depth,
       max(0, CAST((c.start_tick - r.start_tick) * 1e9 / r.tick_hz AS INTEGER)) AS start_ns,
       c.duration_ns, c.function_id, c.finished
FROM (
    SELECT thread_id, function_id, depth, start_tick, duration_ns, 1 AS finished FROM call_event
    UNION ALL
    SELECT thread_id, function_id, depth, start_tick, duration_ns, 0 FROM open_call
) c
CROSS JOIN recording r
JOIN function f ON f.id = c.function_id;
CREATE VIEW threads AS
SELECT id, pid, name, wall_ns, cpu_ns, tid FROM thread;
CREATE VIEW processes AS
SELECT pid, parent_pid, command, exit_code FROM process
UNION ALL
SELECT t.pid, NULL, r.command, CASE WHEN min(t.id) = 1 THEN r.exit_code END
FROM thread t CROSS JOIN recording r
WHERE t.process_id IS NULL AND t.pid IS NOT NULL
GROUP BY t.pid;
CREATE VIEW skipped AS
SELECT name, file, reason FROM skipped_function;
CREATE VIEW repeats AS
SELECT t.run, t.wall_ns, f.name AS function, t.calls, t.self_ns, t.total_ns, t.function_id, t.inlined_calls,
       t.wait_ns, t.ready_ns, t.idle_ns, t.instructions
FROM repeat_total t
JOIN function f ON f.id = t.function_id;
CREATE VIEW notices AS
SELECT text FROM notice ORDER BY rowid;
COMMIT;
