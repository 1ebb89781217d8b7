/*
 * Clearing away after streams and their tables.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/objectaccess.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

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
		Relation relation = relation_open(table_id, NoLock);
		FlakeOffset offset;

		if (flake_read_offset(snapshot, lfirst_oid(cell), &offset) &&
			flake_table_may_leave(snapshot, &offset, relation))
			flake_remove_stream_table(offset.stream_id, table_id);
		relation_close(relation, NoLock);
	}
}

/* DROP EXTENSION CASCADE drops users' relations and the extension's in no particular order. */
static bool
has_catalog(void)
{
	static const char *const names[] = {"commit_catalog", "stream_catalog_index",
										"stream_table_catalog_index",
										"stream_table_catalog_relation_index"};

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

static void
access_object(ObjectAccessType access, Oid class_id, Oid object_id, int column, void *argument)
{
	if (access == OAT_DROP && class_id == RelationRelationId && column == 0)
		relation_dropped(object_id);
	if (next_object_access_hook != NULL)
		next_object_access_hook(access, class_id, object_id, column, argument);
}

void
flake_stream_dropping_init(void)
{
	next_object_access_hook = object_access_hook;
	object_access_hook = access_object;
}
