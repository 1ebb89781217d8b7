# A foreign key's check shares the key lock of the referenced table. No order of steps leaves an
# orphan.

setup
{
	CREATE TABLE parent (k int PRIMARY KEY, v int) USING flake;
	CREATE TABLE child (k int REFERENCES parent) USING flake;
	CREATE TABLE follower (k int REFERENCES parent ON DELETE CASCADE) USING flake;
	INSERT INTO parent VALUES (1, 0), (2, 0);
}
teardown { DROP TABLE child, follower, parent; }

session children
step begin { BEGIN; }
step snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM parent; }
step refer { INSERT INTO child VALUES (1); }
step follow { INSERT INTO follower VALUES (1); }
step refer_to_new { INSERT INTO child VALUES (3); }
step count_up { UPDATE parent SET v = v + 1 WHERE k = 1; }
step unrefer { DELETE FROM child; }
step move { UPDATE follower SET k = 1; }
step cluster { CLUSTER parent USING parent_pkey; }
step commit { COMMIT; }
step abort { ROLLBACK; }

session parents
step p_begin { BEGIN; }
step p_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM parent; }
step p_refer { INSERT INTO child VALUES (1); }
step p_insert { INSERT INTO parent VALUES (3, 0); }
step p_update { UPDATE parent SET v = v + 10 WHERE k = 1; }
step p_rekey { UPDATE parent SET k = 4 WHERE k = 1; }
step p_delete { DELETE FROM parent WHERE k = 1; }
step p_delete_other { DELETE FROM parent WHERE k = 2; }
step p_commit { COMMIT; }
step p_abort { ROLLBACK; }
step read
{
	SELECT array(SELECT k || '=' || v FROM parent ORDER BY k) AS parents,
		   array(TABLE child UNION ALL TABLE follower) AS children;
}

# The reference comes first.
permutation begin refer p_refer p_update p_delete commit read
permutation begin refer p_delete abort read
permutation begin refer p_rekey commit read
permutation begin follow p_delete commit read

# The change comes first.
permutation p_begin p_update refer p_commit read
permutation p_begin p_delete refer p_commit read
permutation p_begin p_delete refer p_abort read
permutation p_begin p_rekey refer p_commit read
permutation p_begin p_insert refer_to_new p_commit refer_to_new read

# Referring to a row and then updating it deadlocks neither with the like nor with a DELETE.
permutation begin p_begin refer p_refer count_up p_update commit p_commit read
permutation begin refer p_delete_other count_up commit read

# A DELETE waits for the referencing tables before it locks the referenced one.
permutation begin unrefer p_delete_other refer commit read
permutation begin move p_delete_other follow commit read

# With a snapshot that is older than the other's commit.
permutation snapshot p_update refer commit read
permutation snapshot p_delete_other refer commit read
permutation snapshot p_delete refer commit read
permutation snapshot p_rekey refer commit read
permutation snapshot p_delete cluster refer commit read
permutation p_snapshot refer p_delete p_commit read
permutation p_snapshot follow p_delete p_commit read
