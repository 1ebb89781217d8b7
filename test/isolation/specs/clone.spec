# Clones see one point that fits their definitions, and undrop and purge of one table take turns.

setup
{
	CREATE SCHEMA cloned;
	CREATE TABLE cloned.a USING flake AS SELECT generate_series(1, 100) AS n;
	CREATE TABLE cloned.b USING heap AS TABLE cloned.a;
}
teardown
{
	SET LOCAL client_min_messages = warning;
	SET LOCAL flake.retention = 0;
	DROP SCHEMA IF EXISTS cloned, copied CASCADE;
}

session first
step begin1 { BEGIN; }
step move1 { LOCK cloned.b; DELETE FROM cloned.a WHERE n > 50; DELETE FROM cloned.b WHERE n > 50; }
step constrain1 { DELETE FROM cloned.a WHERE n > 50; ALTER TABLE cloned.a ADD CHECK (n <= 50); CREATE UNIQUE INDEX few ON cloned.a ((n % 50)); }
step partition1 { CREATE TABLE cloned.whole (n int) PARTITION BY RANGE (n); ALTER TABLE cloned.whole ATTACH PARTITION cloned.a DEFAULT; }
step split1 { DELETE FROM cloned.a WHERE n > 50; DELETE FROM cloned.b WHERE n <= 50; ALTER TABLE cloned.whole ATTACH PARTITION cloned.b FOR VALUES FROM (51) TO (101); }
step serial1 { ALTER TABLE cloned.a ADD id serial; }
step swap1 { ALTER SEQUENCE cloned.a_id_seq RENAME TO s; CREATE VIEW cloned.a_id_seq AS SELECT 7 AS last_value, true AS is_called; }
step drop1 { DROP TABLE cloned.a; }
step undrop1 { SELECT flake.undrop_table('cloned.a'); }
step purge1 { SELECT flake.purge(dropped_id => id) >= 0 AS purged FROM flake.dropped_tables WHERE schema_name = 'cloned'; }
step commit1 { COMMIT; }
step abort1 { ROLLBACK; }

session second
step begin2 { BEGIN; }
step repeatable2 { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 AS snapshot; }
step schema2 { SELECT * FROM flake.clone_schema('cloned', 'copied'); }
step table2 { SELECT flake.clone_table('cloned.whole', 'cloned.twin'); }
step single2 { SELECT flake.clone_table('cloned.a', 'cloned.twin'); }
step next2 { INSERT INTO cloned.twin DEFAULT VALUES RETURNING id; }
step twin2 { SELECT count(*) FROM cloned.twin; }
step count2 { SELECT (SELECT count(*) FROM copied.a) AS a, (SELECT count(*) FROM copied.b) AS b; }
step undrop2 { SELECT flake.undrop_table('cloned.a', rename_to => 'again'); }
step again2 { SELECT count(*) FROM cloned.again; }
step commit2 { COMMIT; }

# The point comes after the wait, for both tables.
permutation begin1 move1 schema2 commit1 count2

# A partition that is attached during the wait belongs to that point.
permutation partition1 begin1 split1 table2 commit1 twin2

# Sequences are read with a superuser's rights, so a view that takes one's name must not be.
permutation serial1 begin1 swap1 single2 commit1 next2

# The snapshot's rows break a constraint that came later.
permutation repeatable2 constrain1 schema2 count2 commit2

permutation begin2 schema2 drop1 commit2 count2 purge1
permutation drop1 begin1 undrop1 undrop2 commit1
permutation drop1 begin1 undrop1 undrop2 abort1 again2
permutation drop1 begin1 purge1 undrop2 commit1
permutation repeatable2 drop1 undrop2 again2 commit2
