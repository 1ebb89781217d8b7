-- A cursor finds its row's new version also after an UPDATE of many rows.
CREATE TABLE followed USING flake AS SELECT id, 0 AS n FROM generate_series(1, 3000) id;
BEGIN;
DECLARE c CURSOR FOR SELECT id FROM followed WHERE id = 3000 FOR UPDATE;
FETCH c;
UPDATE followed SET n = n + 1;
UPDATE followed SET n = n + 10 WHERE CURRENT OF c RETURNING *;
COMMIT;
DROP TABLE followed;
