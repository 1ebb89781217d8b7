/*
 * Checking and assuming the rights of a table's owner.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "src/am/citus.h"
#include "src/am/table.h"
#include "src/am/upkeep/owner.h"
#include "src/base/local_settings.h"

FlakeCaller
flake_become_owner(Relation relation)
{
	FlakeCaller caller;

	GetUserIdAndSecContext(&caller.user_id, &caller.security_context);
	SetUserIdAndSecContext(relation->rd_rel->relowner,
						   caller.security_context | SECURITY_RESTRICTED_OPERATION);
	caller.setting_level = NewGUCNestLevel();
	flake_set_locally("search_path", "pg_catalog, pg_temp");
	return caller;
}

void
flake_become_caller(FlakeCaller caller)
{
	AtEOXact_GUC(false, caller.setting_level);
	SetUserIdAndSecContext(caller.user_id, caller.security_context);
}

bool
flake_index_is_in_use(Relation index)
{
	return index->rd_refcnt > 1;
}

void
flake_check_may_compact(const char *function)
{
	PreventCommandDuringRecovery(function);
	PreventCommandIfReadOnly(function);
	PreventCommandIfParallelMode(function);

	/* Index builds, rewrites and VACUUM count on their lock to keep compaction out. */
	if (InSecurityRestrictedOperation())
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("cannot execute %s within security-restricted operation", function)));
}

static void
check_owner(Oid relation_id)
{
	char *name = get_rel_name(relation_id);

	if (name == NULL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE),
						errmsg("relation with OID %u does not exist", relation_id)));
	if (!flake_owns_relation(relation_id, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, get_relkind_objtype(get_rel_relkind(relation_id)), name);
}

/* As with other commands, owning a partitioned table is enough for its partitions. */
static List *
lock_flake_partitions(Oid parent_id, LOCKMODE lock)
{
	List *descendants = find_all_inheritors(parent_id, lock, NULL);
	List *partitions = NIL;
	ListCell *cell;

	foreach(cell, descendants)
	{
		Relation partition = relation_open(lfirst_oid(cell), NoLock);

		if (RELKIND_HAS_STORAGE(partition->rd_rel->relkind) && flake_is_table(partition))
			partitions = lappend_oid(partitions, lfirst_oid(cell));
		relation_close(partition, NoLock);
	}
	return partitions;
}

List *
flake_lock_tables(Oid relation_id, LOCKMODE lock, const char *action)
{
	Relation relation = relation_open(relation_id, lock);
	bool is_partitioned = relation->rd_rel->relkind == RELKIND_PARTITIONED_TABLE;

	if (!is_partitioned && !flake_is_table(relation))
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("cannot %s \"%s\", which is not a flake table", action,
							   RelationGetRelationName(relation)),
						errhint("Name a table or materialized view that was created USING flake, "
								"or a partitioned table.")));
	if (RELATION_IS_OTHER_TEMP(relation))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot %s temporary tables of other sessions", action)));
	flake_refuse_citus_table(relation_id, FLAKE_USE_SHARDS_HINT);
	relation_close(relation, NoLock);
	return is_partitioned ? lock_flake_partitions(relation_id, lock) : list_make1_oid(relation_id);
}

List *
flake_lock_owned_tables(Oid relation_id, LOCKMODE lock, const char *action)
{
	/* First so that nobody else can take the lock, and again since the owner may have changed. */
	check_owner(relation_id);
	LockRelationOid(relation_id, lock);
	check_owner(relation_id);
	return flake_lock_tables(relation_id, lock, action);
}
