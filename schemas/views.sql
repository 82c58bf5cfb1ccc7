-- The public interface. Times are integer nanoseconds, and instants count from started_at.
-- NULL means not measured; 0 means zero.

-- A live profiler stores its heartbeat every second.
CREATE VIEW run AS
SELECT command, options, label, started_at, clock,
       CASE WHEN clock <> 'monotonic' THEN tick_hz END AS tsc_hz,
       wall_ns, exit_code, events_dropped, events_complete_until_ns,
       CASE WHEN status = 'running' AND heartbeat < CAST(strftime('%s', 'now') AS INTEGER) - 4
            THEN 'interrupted' ELSE status END AS status
FROM recording;

-- An unprobed function has no figures, except for the times of samples that found it. Nor have its lines.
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

-- Samples give lines also where --lines has not counted them.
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

-- The longest come first, summed over threads, and idle ones last.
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

-- Events can share a tick, as when an exception closes several calls. `phase` and `nesting` keep those
-- nested: exits from the inside out, entries from the outside in, then the exits of calls that took no time.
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

-- A call that never returned has finished = 0, and its duration so far.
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

-- Format 1 has only its threads' pids. The first thread is the program's own.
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
