# A heap row that changes while a statement waits for it is checked again, with the flake row that
# it was joined to. The engine's node must supply that one row, and not scan.

setup
{
	CREATE TABLE target (id int, kind int, note text) USING heap;
	INSERT INTO target VALUES (1, 1, ''), (2, 2, ''), (3, 3, '');
	CREATE TABLE source (kind int, least_id int, note text) USING flake;
	INSERT INTO source SELECT g, g % 2 * 10, 'n' || g FROM generate_series(1, 3000) g;
}

teardown { DROP TABLE target, source; }

session first
step shift { BEGIN; UPDATE target SET id = id + 10, kind = CASE id WHEN 3 THEN 4 ELSE kind END; }
step commit { COMMIT; }

session second
setup { SET flake.engine = force; }
step update
{
	UPDATE target t SET note = s.note || ' for ' || t.id FROM source s
	WHERE s.kind = t.kind AND s.note LIKE 'n_' AND t.kind IN (SELECT max(kind) FROM source GROUP BY note);
}
step merge
{
	MERGE INTO target t USING (SELECT * FROM source WHERE kind < 3) s ON s.kind = t.kind
	WHEN MATCHED AND t.id > s.least_id THEN UPDATE SET note = s.note || ' for ' || t.id;
}
step lock
{
	SELECT t.id, s.note FROM target t JOIN source s USING (kind) ORDER BY s.note FOR UPDATE;
}
step show { SELECT * FROM target ORDER BY id; }

permutation shift update commit show
permutation shift merge commit show
permutation shift lock commit
