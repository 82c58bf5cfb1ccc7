-- The queries of instrumenter/store/. Each begins at its name.

-- name: columns
SELECT t.name, c.name, c."notnull" OR c.pk, c.pk > 0
FROM sqlite_master t, pragma_table_info(t.name) c
WHERE t.type = 'table'
ORDER BY t.name, c.cid;

-- name: has_measurements
SELECT EXISTS (SELECT 1 FROM function_total WHERE calls > 0 OR total_ns > 0)
    OR EXISTS (SELECT 1 FROM line_total WHERE hits > 0 OR total_ns > 0);

-- name: drop_later_processes
DELETE FROM process WHERE id > ? AND id NOT IN (SELECT process_id FROM thread WHERE process_id IS NOT NULL);

-- Joined slices and a reset leave them. Where they are a small part of the file, copying it is not worth the time.
-- name: has_gaps
SELECT 50 * freelist_count > page_count FROM pragma_freelist_count, pragma_page_count;
