-- Inserts, indexes, joins, windows, text and a rollback. The view `size` gives the number of orders.
SELECT 'start';

CREATE TABLE customer (id INTEGER PRIMARY KEY, name TEXT UNIQUE, region INTEGER);
CREATE TABLE sale (id INTEGER PRIMARY KEY, customer INTEGER, amount REAL, note TEXT);

WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n, size WHERE i < orders / 10)
INSERT INTO customer SELECT i, printf('customer %06d', i * 7919 % 1000003), i % 7 FROM n;

WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n, size WHERE i < orders)
INSERT INTO sale SELECT i, i * 31 % (orders / 10) + 1, i * 613 % 10000 / 4.0, hex(i * 2654435761) FROM n, size;

CREATE INDEX sale_by_customer ON sale (customer, amount);

SELECT region, count(*), sum(amount), max(name) FROM sale JOIN customer ON customer.id = sale.customer GROUP BY region;
SELECT sum(place * amount) FROM (SELECT amount, rank() OVER (PARTITION BY customer ORDER BY amount) AS place FROM sale);
SELECT count(DISTINCT substr(note, 5, 8)) FROM sale WHERE note LIKE '%37%3_';
SELECT sum(json_extract(json_object('id', id, 'name', name), '$.id')) FROM customer;

BEGIN;
UPDATE sale SET amount = amount * 2, note = lower(note) WHERE id % 3 = 0;
DELETE FROM sale WHERE id % 5 = 0;
SELECT count(*), sum(amount) FROM sale;
ROLLBACK;

SELECT id, note FROM sale ORDER BY note DESC, amount LIMIT 5;
PRAGMA integrity_check;
