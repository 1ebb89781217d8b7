/*
 * A holder is a materialized view that was never populated. So publications leave it out, queries
 * refuse it, and VACUUM FULL skips it, while backups and pg_upgrade take its file along.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/heap.h"
#include "catalog/indexing.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_type.h"
#include "catalog/storage.h"
#include "commands/defrem.h"
#include "commands/extension.h"
#include "commands/view.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "src/am/past/holder.h"
#include "src/am/table.h"
#include "src/catalog/records.h"

/* The relation, its rule, its row type and that one's array type. */
#define LOCKS_OF_DROP 4

/* Dropping holders takes at most this part of the server's lock table. */
#define LOCK_TABLE_SHARE 4

bool
flake_is_holder(Relation relation)
{
	return relation->rd_rel->relkind == RELKIND_MATVIEW && relation->rd_rel->relnatts == 0 &&
		   flake_is_table(relation) && RelationGetNamespace(relation) == flake_extension_schema();
}

static Oid
catalog_owner(void)
{
	Relation catalog = table_open(flake_own_relation_id("store_catalog"), AccessShareLock);
	Oid owner = catalog->rd_rel->relowner;

	table_close(catalog, NoLock);
	return owner;
}

static Oid
create_holder(uint64 store_id, Oid tablespace)
{
	Oid schema = flake_extension_schema();
	Oid owner = catalog_owner();
	char *name =
		ChooseRelationName("holder", NULL, psprintf(UINT64_FORMAT, store_id), schema, false);
	Query *query = makeNode(Query);
	ObjectAddress holder = {RelationRelationId};
	ObjectAddress extension = {ExtensionRelationId, get_extension_oid("flake", false)};
	Oid user;
	int security;

	/* An abort restores the user. */
	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(owner, security | SECURITY_LOCAL_USERID_CHANGE);
	holder.objectId = heap_create_with_catalog(
		name, schema, tablespace, InvalidOid, InvalidOid, InvalidOid, owner,
		get_table_am_oid("flake", false), CreateTemplateTupleDesc(0), NIL, RELKIND_MATVIEW,
		RELPERSISTENCE_PERMANENT, false, false, ONCOMMIT_NOOP, (Datum) 0, false, false, true,
		InvalidOid, NULL);
	CommandCounterIncrement();
	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->jointree = makeFromExpr(NIL, NULL);
	StoreViewQuery(holder.objectId, query, false);
	SetUserIdAndSecContext(user, security);

	recordDependencyOn(&holder, &extension, DEPENDENCY_EXTENSION);
	CommandCounterIncrement();
	return holder.objectId;
}

/* Since PostgreSQL 17, pg_upgrade makes a relation's types members too. */
static void
leave_extension(Oid holder_id)
{
	Oid row_type = get_rel_type_id(holder_id);
	const ObjectAddress members[] = {{RelationRelationId, holder_id},
									 {TypeRelationId, row_type},
									 {TypeRelationId, get_array_type(row_type)}};

	for (Size index = 0; index < lengthof(members); index++)
		deleteDependencyRecordsForClass(members[index].classId, members[index].objectId,
										ExtensionRelationId, DEPENDENCY_EXTENSION);
	CommandCounterIncrement();
}

static void
point_at_file(Oid holder_id, RelFileLocator file)
{
	Relation holder = relation_open(holder_id, AccessExclusiveLock);
	Relation classes = table_open(RelationRelationId, RowExclusiveLock);
	HeapTuple class = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(holder_id));

	RelationDropStorage(holder);
	RelationPreserveStorage(file, true);
	((Form_pg_class) GETSTRUCT(class))->relfilenode = flake_locator_file(file);
	CatalogTupleUpdate(classes, &class->t_self, class);

	/* The file is not new, so wal_level = minimal has no reason to skip its WAL. */
	holder->rd_createSubid = InvalidSubTransactionId;
	table_close(classes, RowExclusiveLock);
	relation_close(holder, NoLock);
	CommandCounterIncrement();
}

/* Nobody else can find it yet, and dropping many tables should take no more locks than on heap. */
static void
unlock_new_relation(Oid relation_id)
{
	LOCKTAG tags[2];

	SET_LOCKTAG_RELATION(tags[0], MyDatabaseId, relation_id);
	SET_LOCKTAG_OBJECT(tags[1], MyDatabaseId, TypeRelationId, get_rel_type_id(relation_id), 0);
	for (Size i = 0; i < lengthof(tags); i++)
		for (LOCKMODE mode = AccessShareLock; mode <= AccessExclusiveLock; mode++)
			while (flake_lock_is_held(&tags[i], mode))
				LockRelease(&tags[i], mode, false);
}

void
flake_hold_file(uint64 store_id, RelFileLocator file)
{
	Oid holder_id = create_holder(store_id, flake_locator_tablespace(file));

	point_at_file(holder_id, file);
	flake_record_home((FlakeHome){store_id, holder_id, .is_held = true});
	unlock_new_relation(holder_id);
}

int
flake_droppable_holders(void)
{
	return max_locks_per_xact * MaxBackends / LOCK_TABLE_SHARE / LOCKS_OF_DROP;
}

/* Whoever reads a holder's partitions, or makes a clone of them, has it locked. */
bool
flake_drop_holder_if_unused(uint64 store_id, int *allowance)
{
	Snapshot snapshot = flake_own_snapshot();
	FlakeHome home = flake_home_of_store(snapshot, store_id);
	ObjectAddress holder = {RelationRelationId, home.relation_id};

	UnregisterSnapshot(snapshot);
	if (!home.is_held || flake_home_is_used(store_id))
		return true;
	if (*allowance == 0 || !ConditionalLockRelationOid(home.relation_id, AccessExclusiveLock))
		return false;
	if (flake_home_is_used(store_id))
	{
		UnlockRelationOid(home.relation_id, AccessExclusiveLock);
		return true;
	}
	(*allowance)--;
	flake_forget_home(store_id);
	if (!SearchSysCacheExists1(RELOID, ObjectIdGetDatum(home.relation_id)))
		return true;
	leave_extension(home.relation_id);
	performDeletion(&holder, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
	CommandCounterIncrement();
	return true;
}
