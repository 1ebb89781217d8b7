/*
 * A point is valid for a source if it is for each table that the source names.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_inherits.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "src/am/past/scan.h"
#include "src/am/past/travel.h"
#include "src/am/table.h"
#include "src/catalog/backlog.h"
#include "src/history/stream/points.h"

FlakeInstant
flake_source_instant(const FlakeStreamSource *source, FlakePoint point)
{
	MemoryContext caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "flake point", ALLOCSET_SMALL_SIZES));
	FlakeInstant instant = {flake_point_time(point)};
	ListCell *top;
	ListCell *cell;

	foreach(top, source->named)
		foreach(cell, find_all_inheritors(lfirst_oid(top), NoLock, NULL))
		{
			Relation relation;

			if (!list_member_oid(source->tables, lfirst_oid(cell)))
				continue;
			relation = relation_open(lfirst_oid(cell), NoLock);
			if (flake_is_table(relation))
				flake_member_at(relation, instant.stamp,
								lfirst_oid(cell) != lfirst_oid(top) ? lfirst_oid(top) : InvalidOid);
			relation_close(relation, NoLock);
		}
	MemoryContextDelete(MemoryContextSwitchTo(caller));
	return instant;
}

void
flake_check_history_reaches(Snapshot snapshot, const FlakeStreamSource *source,
							FlakeInstant instant)
{
	FlakeOffset offset = {.instant = instant};
	ListCell *cell;

	foreach(cell, source->tables)
	{
		Relation relation = relation_open(lfirst_oid(cell), NoLock);

		if (flake_is_table(relation) && flake_table_backlog(snapshot, relation, &offset, 0).is_lost)
			flake_report_out_of_range(relation, instant.stamp);
		relation_close(relation, NoLock);
	}
}
