/*
 * Keeps the catalog in step as streams are dropped, and as their tables come and go.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "src/am/crypt/table_key.h"
#include "src/anchor/counter.h"
#include "src/history/stream/status.h"
#include "src/history/stream/streams.h"

static object_access_hook_type next_object_access_hook;

/* A row that stays behind makes its stream stale. */
static void
leave_streams(Snapshot snapshot, Oid table_id)
{
	ListCell *cell;

	foreach(cell, flake_streams_of_table(snapshot, table_id))
	{
		const FlakeMembership *membership = lfirst(cell);
		Relation relation = relation_open(table_id, NoLock);
		FlakeOffset offset;

		if (!flake_read_offset(snapshot, membership->stream_id, &offset) ||
			flake_table_may_leave(snapshot, offset, membership, relation))
			flake_remove_membership(membership->stream_id, table_id);
		relation_close(relation, NoLock);
	}
}

/* DROP EXTENSION CASCADE drops users' relations and the extension's in no particular order. */
static bool
has_catalog(void)
{
	static const char *const names[] = {
		"checkpoint_catalog_index",	  "commit_catalog_index",
		"era_catalog_index",		  "loose_file_catalog_index",
		"partition_catalog_index",	  "store_catalog_id_index",
		"store_catalog_index",		  "stream_catalog_index",
		"stream_table_catalog_index", "stream_table_catalog_relation_index"};

	for (size_t i = 0; i < lengthof(names); i++)
		if (!flake_own_relation_exists(names[i]))
			return false;
	return !IsBinaryUpgrade;
}

static void
relation_dropped(Oid relation_id)
{
	char kind = get_rel_relkind(relation_id);
	Snapshot snapshot;
	FlakeOffset offset;

	if ((kind != RELKIND_VIEW && kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE) ||
		get_rel_persistence(relation_id) == RELPERSISTENCE_TEMP || !has_catalog())
		return;
	snapshot = flake_own_snapshot();
	if (kind != RELKIND_VIEW)
		leave_streams(snapshot, relation_id);
	else if (flake_read_offset(snapshot, relation_id, &offset))
		flake_remove_offset(relation_id);
	UnregisterSnapshot(snapshot);
}

/* One that was detached and comes back before the stream has let go of it just carries on. */
static void
join_streams(Snapshot snapshot, List *streams, Oid table_id)
{
	List *own = flake_streams_of_table(snapshot, table_id);
	List *known = NIL;
	ListCell *cell;

	foreach(cell, own)
		known = lappend_oid(known, ((const FlakeMembership *) lfirst(cell))->stream_id);
	foreach(cell, streams)
	{
		Oid stream_id = ((const FlakeMembership *) lfirst(cell))->stream_id;

		if (!list_member_oid(known, stream_id))
			flake_add_membership((FlakeMembership){
				stream_id, table_id, U64FromFullTransactionId(GetTopFullTransactionId()),
				flake_next_stamp()});
	}
}

/* The hook is called for a link that is removed too, before the command's end makes that visible.
 */
static bool
is_linked(Oid child_id, Oid parent_id)
{
	return list_member_oid(flake_parents_of(child_id), parent_id);
}

/* A stream may have let go of a partition between the two steps of DETACH CONCURRENTLY. */
static void
inheritance_changed(Oid child_id, Oid parent_id)
{
	Snapshot snapshot;
	List *streams;
	ListCell *cell;

	if (!has_catalog())
		return;
	snapshot = flake_own_snapshot();
	streams = flake_streams_of_table(snapshot, parent_id);
	if (streams != NIL && is_linked(child_id, parent_id))
		foreach(cell, find_all_inheritors(child_id, AccessExclusiveLock, NULL))
			join_streams(snapshot, streams, lfirst_oid(cell));
	UnregisterSnapshot(snapshot);
}

static void
access_object(ObjectAccessType access, Oid class_id, Oid object_id, int column, void *argument)
{
	if (access == OAT_DROP && class_id == RelationRelationId && column == 0)
		relation_dropped(object_id);
	if (access == OAT_POST_ALTER && class_id == InheritsRelationId)
		inheritance_changed(object_id, ((const ObjectAccessPostAlter *) argument)->auxiliary_id);
	if (next_object_access_hook != NULL)
		next_object_access_hook(access, class_id, object_id, column, argument);
}

void
flake_stream_members_init(void)
{
	next_object_access_hook = object_access_hook;
	object_access_hook = access_object;
}
