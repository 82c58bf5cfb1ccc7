-- The queries of instrumenter/profile/. Each begins at its name.

-- :threads and :functions are JSON arrays of ids, or NULL for all.
-- name: chosen_threads
(SELECT value FROM json_each(:threads));

-- name: chosen_functions
(SELECT value FROM json_each(:functions));

-- As in the views: a sampled time is never known to better than one sample.
-- name: error_of_row
coalesce(t.error_ns, CASE WHEN r.has_probe_cost THEN 0 ELSE r.sample_period_ns END);

-- What the view functions has not measured, no thread has.
-- name: thread_functions
SELECT t.thread_id AS thread, f.id AS function_id,
       CASE WHEN f.calls IS NOT NULL THEN coalesce(t.calls, 0) END AS calls,
       CASE WHEN f.self_ns IS NOT NULL THEN coalesce(t.self_ns, 0) END AS self_ns,
       CASE WHEN f.total_ns IS NOT NULL THEN coalesce(t.total_ns, 0) END AS total_ns,
       CASE WHEN f.wait_ns IS NOT NULL THEN coalesce(t.wait_ns, 0) END AS wait_ns,
       CASE WHEN f.overhead_ns IS NOT NULL THEN coalesce(t.overhead_ns, 0) END AS overhead_ns,
       t.min_ns, t.p50_ns, t.p99_ns, t.max_ns,
       CASE WHEN f.timed_calls IS NOT NULL THEN coalesce(t.timed_calls, t.calls, 0) END AS timed_calls,
       CASE WHEN f.error_ns IS NOT NULL THEN {error_of_row} END AS error_ns,
       CASE WHEN f.ready_ns IS NOT NULL THEN coalesce(t.ready_ns, 0) END AS ready_ns,
       CASE WHEN f.inlined_calls IS NOT NULL THEN coalesce(t.inlined_calls, 0) END AS inlined_calls,
       CASE WHEN f.library_ns IS NOT NULL THEN coalesce(t.library_ns, 0) END AS library_ns,
       CASE WHEN f.inlined_calls_in_doubt IS NOT NULL THEN coalesce(t.doubts, 0) > 0 END AS inlined_calls_in_doubt,
       CASE WHEN f.idle_ns IS NOT NULL THEN coalesce(i.idle_ns, 0) END AS idle_ns,
       CASE WHEN f.instructions IS NOT NULL THEN coalesce(t.instructions, 0) END AS instructions
FROM recording r
CROSS JOIN function_total t
JOIN functions f ON f.id = t.function_id AND coalesce(f.calls, f.total_ns) IS NOT NULL
LEFT JOIN (
    SELECT thread_id, function_id, sum(wait_ns) AS idle_ns
    FROM wait_total JOIN wait_cause c ON c.id = cause_id AND c.kind = 'idle' GROUP BY 1, 2
) i USING (thread_id, function_id)
WHERE t.thread_id <> 0 AND (:threads IS NULL OR t.thread_id IN {chosen_threads});

-- name: run
SELECT * FROM run;

-- name: functions
SELECT * FROM functions;

-- name: call_tree
SELECT * FROM call_tree WHERE :threads IS NULL OR thread IN {chosen_threads} ORDER BY id;

-- name: events
SELECT * FROM events;

-- name: calls
SELECT * FROM calls ORDER BY start_ns, depth;

-- name: threads
SELECT * FROM threads ORDER BY id;

-- name: processes
SELECT * FROM processes;

-- name: process_sums
SELECT h.pid, p.parent_pid, p.command, p.exit_code, sum(t.calls + coalesce(t.inlined_calls, 0)),
       sum(t.self_ns), sum(t.wait_ns), sum(t.ready_ns), sum(t.idle_ns), sum(t.instructions)
FROM ({thread_functions}) t
JOIN thread h ON h.id = t.thread
LEFT JOIN process p ON p.id = h.process_id
GROUP BY h.process_id, h.pid;

-- name: skipped
SELECT * FROM skipped ORDER BY reason, name;

-- name: repeats
SELECT * FROM repeats ORDER BY run, function_id;

-- name: notices
SELECT text FROM notices;

-- name: function_name
SELECT name FROM function WHERE id = ?;

-- name: source_block
SELECT text FROM source_text WHERE rowid = ?;

-- name: view_columns
SELECT name FROM pragma_table_info(?);

-- name: recording
SELECT argv, directory, options, attached, system, clock, has_counts, has_times, has_waits,
       call_cost_ns, line_cost_ns, sample_period_ns, follows_source, collected_ns, has_instructions
FROM recording;

-- Each of these three narrows the tables under a view, whose own SELECT then takes the place of its name in braces.
-- name: some_lines
WITH wanted_line AS (
    SELECT * FROM code_line
    WHERE function_id IN (
        SELECT value FROM json_each(:functions) UNION ALL SELECT id FROM function WHERE :functions IS NULL
    )
), wanted_total AS (
    SELECT thread_id, line_id, hits, self_ns, total_ns, wait_ns, overhead_ns, error_ns, library_ns, instructions
    FROM line_total WHERE :threads IS NULL
    UNION ALL
    SELECT min(thread_id), line_id, sum(hits), sum(self_ns), sum(total_ns), sum(wait_ns), sum(overhead_ns),
           root(sum(1.0 * error_ns * error_ns)), sum(library_ns), sum(instructions)
    FROM line_total WHERE :threads IS NOT NULL AND thread_id IN {chosen_threads} GROUP BY line_id
)
SELECT * FROM (
    WITH code_line AS (SELECT * FROM wanted_line), line_total AS (SELECT * FROM wanted_total) {lines}
)
ORDER BY file, line, function_id;

-- name: hottest_line
WITH measured AS (SELECT * FROM ({some_lines}))
SELECT * FROM measured WHERE (file, line) = (
    SELECT file, line FROM measured GROUP BY file, line
    ORDER BY sum(coalesce(self_ns - coalesce(wait_ns, 0), instructions, hits)) DESC LIMIT 1
);

-- name: some_callers
WITH wanted_total AS (
    SELECT t.* FROM call_total t JOIN call_site c ON c.id = t.site_id
    WHERE (:threads IS NULL OR t.thread_id IN {chosen_threads})
      AND (:functions IS NULL
           OR t.callee_id IN {chosen_functions}
           OR c.caller_id IN {chosen_functions})
)
SELECT * FROM (WITH call_total AS (SELECT * FROM wanted_total) {callers});

-- name: some_library_calls
WITH wanted_total AS (
    SELECT t.* FROM library_total t JOIN call_site c ON c.id = t.site_id
    WHERE (:threads IS NULL OR t.thread_id IN {chosen_threads})
      AND (:functions IS NULL
           OR t.callee_id IN {chosen_functions}
           OR c.caller_id IN {chosen_functions})
)
SELECT * FROM (WITH library_total AS (SELECT * FROM wanted_total) {library_calls})
ORDER BY total_ns DESC, calls DESC;

-- name: line_homes
SELECT l.function_id, s.path, s.filename
FROM (SELECT DISTINCT function_id, file_id FROM code_line) l
JOIN source_file s ON s.id = l.file_id;

-- name: source_blocks
SELECT x.rowid, x.first_line, x.last_line
FROM source_file s JOIN source_text x ON x.file_id = s.id
WHERE s.path = :file
ORDER BY x.first_line;

-- name: traits
SELECT f.id, f.name, f.signature, s.path, s.filename, f.line, f.measured, f.own, f.also_inlined, f.cut_at_tail_call,
       f.unprobed, f.only_inlined, f.fingerprint
FROM function f LEFT JOIN source_file s ON s.id = f.file_id;

-- name: source_paths
SELECT path FROM source_file;

-- name: build_ids
SELECT DISTINCT coalesce(m.build_id, '') FROM function f JOIN module m ON m.id = f.module_id WHERE f.own ORDER BY 1;

-- name: slow_calls
SELECT c.thread_id, c.function_id, c.node_id,
       max(0, CAST((c.start_tick - r.start_tick) * 1e9 / r.tick_hz AS INTEGER)), c.duration_ns, c.stretches
FROM slow_call c CROSS JOIN recording r
WHERE :threads IS NULL OR c.thread_id IN {chosen_threads}
ORDER BY c.duration_ns DESC, c.start_tick, CASE WHEN c.stretches THEN -c.node_id END;

-- The same for the stored events, which have no node. One is given where the function has no other.
-- name: long_events
SELECT c.thread_id, c.function_id, coalesce(n.id, 0),
       max(0, CAST((c.start_tick - r.start_tick) * 1e9 / r.tick_hz AS INTEGER)), c.duration_ns, NULL
FROM call_event c CROSS JOIN recording r
LEFT JOIN (SELECT id, thread_id, function_id FROM tree_node GROUP BY 2, 3 HAVING count(*) = 1) n
    USING (thread_id, function_id)
WHERE (:threads IS NULL OR c.thread_id IN {chosen_threads})
  AND (:functions IS NULL OR c.function_id IN {chosen_functions})
  AND (c.start_tick - r.start_tick) * 1e9 / r.tick_hz BETWEEN :start AND :end
ORDER BY c.duration_ns DESC, c.start_tick;

-- name: stack
WITH RECURSIVE path (id, parent_id, function_id) AS (
    SELECT id, parent_id, function_id FROM tree_node WHERE id = :node
    UNION
    SELECT n.id, n.parent_id, n.function_id FROM tree_node n JOIN path p ON n.id = p.parent_id
)
SELECT f.id, f.name FROM path p JOIN function f ON f.id = p.function_id ORDER BY p.id;

-- The inlined functions whose runs lay so far apart that a stretch is most likely a single one.
-- name: spaced_functions
SELECT DISTINCT c.thread_id, c.function_id FROM slow_call c
JOIN function_total t ON t.thread_id = c.thread_id AND t.function_id = c.function_id
WHERE t.inlined_calls <= 2 * c.stretches;

-- The single calls, such as main's, that hold nine tenths of their thread's time and call other functions.
-- Code that is inlined into a call is its own here, unless it has stretches to list in its place.
-- Being idle is not, nor is the sleep of main or of a thread's first function. Its waits for a processor are left
-- out, so that a busy machine changes nothing.
-- Pauses cut such a call's stretch into a few.
-- name: enclosing_nodes
WITH RECURSIVE own_code (call_id, total_ns, id, self_ns) AS (
    SELECT n.id, n.total_ns, n.id, n.self_ns
    FROM tree_node n
    JOIN (SELECT thread_id, sum(total_ns) AS total_ns FROM tree_node WHERE parent_id IS NULL GROUP BY thread_id) t
        ON t.thread_id = n.thread_id
    WHERE n.calls = 1 AND n.total_ns >= 0.9 * t.total_ns
    UNION
    SELECT o.call_id, o.total_ns, n.id, n.self_ns FROM own_code o JOIN tree_node n ON n.parent_id = o.id AND n.inlined
    WHERE n.total_ns >= 0.9 * o.total_ns OR (n.thread_id, n.function_id) NOT IN ({spaced_functions})
)
SELECT call_id FROM own_code o
LEFT JOIN (
    SELECT w.node_id, sum(w.wait_ns) AS aside_ns, sum(w.wait_ns * (c.kind = 'cpu')) AS ready_ns FROM wait_total w
    JOIN wait_cause c ON c.id = w.cause_id JOIN tree_node n ON n.id = w.node_id JOIN function f ON f.id = n.function_id
    WHERE c.kind IN ('idle', 'cpu') OR c.kind = 'sleep' AND (n.parent_id IS NULL OR f.name GLOB '*::main')
    GROUP BY w.node_id
) w ON w.node_id = o.id
GROUP BY call_id HAVING sum(self_ns - coalesce(aside_ns, 0)) < 0.9 * (total_ns - total(ready_ns))
UNION
SELECT n.id FROM slow_call c JOIN tree_node n ON n.id = c.node_id
JOIN (SELECT thread_id, sum(total_ns) AS total_ns FROM tree_node WHERE parent_id IS NULL GROUP BY thread_id) t
    ON t.thread_id = n.thread_id
JOIN (SELECT thread_id, total(ready_ns) AS ready_ns FROM function_total GROUP BY thread_id) r ON r.thread_id = n.thread_id
WHERE c.stretches <= :kept AND t.total_ns - n.total_ns <= 0.1 * (t.total_ns - r.ready_ns)
  AND (n.inlined OR (c.thread_id, c.function_id) NOT IN (SELECT thread_id, function_id FROM slow_call WHERE stretches IS NULL));

-- The paths that spent nearly all their time waiting for work.
-- name: idle_nodes
WITH RECURSIVE above (id, idle_ns) AS (
    SELECT node_id, sum(wait_ns) FROM wait_total
    WHERE cause_id IN (SELECT id FROM wait_cause WHERE kind = 'idle') GROUP BY node_id
    UNION ALL
    SELECT n.parent_id, a.idle_ns FROM above a JOIN tree_node n ON n.id = a.id WHERE n.parent_id < n.id
)
SELECT n.id FROM above a JOIN tree_node n ON n.id = a.id GROUP BY n.id HAVING sum(a.idle_ns) > 0.9 * n.total_ns;

-- name: thread_hotspots
SELECT t.thread_id, f.id, max(t.self_ns - coalesce(t.wait_ns, 0))
FROM function_total t JOIN function f ON f.id = t.function_id
WHERE t.thread_id <> 0 AND t.self_ns > 0
GROUP BY t.thread_id;

-- name: waits
SELECT * FROM waits WHERE :threads IS NULL OR thread IN {chosen_threads};

-- Only the waits in :functions and beneath them.
-- name: waits_beneath
WITH RECURSIVE beneath (id) AS (
    SELECT id FROM tree_node WHERE function_id IN {chosen_functions}
    UNION
    SELECT n.id FROM tree_node n JOIN beneath b ON n.parent_id = b.id
), wanted_total AS (
    SELECT w.* FROM wait_total w LEFT JOIN call_site p ON p.id = w.site_id
    WHERE (:threads IS NULL OR w.thread_id IN {chosen_threads})
      AND (w.node_id IN beneath OR coalesce(p.caller_id, w.function_id) IN {chosen_functions})
)
SELECT * FROM (WITH wait_total AS (SELECT * FROM wanted_total) {waits});

-- All the waiting that samples saw, other than for work or a processor, in selected code or not.
-- name: time_held_up
SELECT CAST(total((end_ns - start_ns) * (lock + io + sleep + other) / 10) AS INTEGER) FROM activity
WHERE :threads IS NULL OR thread_id IN {chosen_threads};

-- name: phases
SELECT * FROM phases;

-- name: phase_names
SELECT id, name FROM phase_name ORDER BY id;

-- name: phases_lacking_threads
SELECT name FROM phase_name WHERE lacks_threads;

-- name: phase_work
SELECT phase, busy_ns, function_id FROM (
    SELECT phase, function_id, sum(self_ns - coalesce(wait_ns, 0)) OVER whole AS busy_ns, row_number() OVER ranked AS place
    FROM phase_functions
    WINDOW whole AS (PARTITION BY phase),
           ranked AS (whole ORDER BY self_ns - coalesce(wait_ns, 0) DESC, calls + coalesce(inlined_calls, 0) DESC)
)
WHERE place = 1;

-- The time beneath the functions that make phases.
-- name: phase_totals
SELECT phase, sum(total_ns) FROM phase_functions WHERE function = phase GROUP BY phase;

-- name: slices
SELECT id, start_ns, end_ns, mark_id, phase_id FROM slice ORDER BY start_ns, id;

-- name: stretch_counts
SELECT DISTINCT thread_id, function_id, stretches FROM slow_call WHERE stretches;

-- In the whole run. A part of it may end between a call's count and its timer.
-- name: partly_timed_functions
SELECT function_id FROM main.function_total WHERE thread_id = 0 AND timed_calls < calls;

-- These two give a place in the same columns.
-- name: slow_parts
SELECT t.thread_id, max(0, CAST((t.start_tick - r.start_tick) * 1e9 / r.tick_hz AS INTEGER)), t.node_id, t.time_ns,
       p.caller_id, s.filename, p.line, t.callee_id, c.kind, c.object, c.holder_id
FROM slow_part t CROSS JOIN recording r
LEFT JOIN call_site p ON p.id = t.site_id
LEFT JOIN source_file s ON s.id = p.file_id
LEFT JOIN wait_cause c ON c.id = t.cause_id
WHERE t.function_id = :function;

-- name: sampled_places
SELECT t.thread_id, NULL, t.node_id, t.time_ns, p.caller_id, s.filename, p.line, t.callee_id, c.kind, c.object, c.holder_id
FROM (
    SELECT thread_id, 0 AS node_id, site_id, callee_id, 0 AS cause_id, cpu_ns AS time_ns FROM site_total
    UNION ALL
    SELECT thread_id, node_id, site_id, 0, cause_id, wait_ns FROM wait_total
) t
JOIN call_site p ON p.id = t.site_id
LEFT JOIN source_file s ON s.id = p.file_id
LEFT JOIN wait_cause c ON c.id = t.cause_id;
