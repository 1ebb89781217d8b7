/*
 * Opening a table's members.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_inherits.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "src/am/past/scan.h"
#include "src/am/past/travel.h"
#include "src/history/travel/members.h"

char
flake_named_relation_kind(Oid relation_id)
{
	char kind = get_rel_relkind(relation_id);

	if (kind == '\0')
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE),
						errmsg("relation with OID %u does not exist", relation_id)));
	return kind;
}

List *
flake_open_members(Oid relation_id, LOCKMODE lock)
{
	List *members = NIL;
	ListCell *cell;
	List *ids;

	/* It may be dropped while we wait. */
	LockRelationOid(relation_id, lock);
	flake_named_relation_kind(relation_id);
	ids = find_all_inheritors(relation_id, lock, NULL);
	list_sort(ids, list_oid_cmp);
	foreach(cell, ids)
	{
		Relation member;

		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_PARTITIONED_TABLE)
			continue;
		member = relation_open(lfirst_oid(cell), NoLock);
		flake_check_is_flake_table(member);
		if (!RelationIsPermanent(member))
			flake_report_out_of_range(member, DT_NOBEGIN);
		members = lappend(members, member);
	}
	return members;
}

void
flake_close_members(List *members)
{
	ListCell *cell;

	foreach(cell, members)
		relation_close(lfirst(cell), NoLock);
}
