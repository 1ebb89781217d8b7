/*
 * How much of its past a table keeps.
 */
#include "postgres.h"

#include "utils/rel.h"
#include "utils/timestamp.h"

#include "src/am/options.h"
#include "src/am/past/retention.h"
#include "src/base/settings.h"
#include "src/catalog/backlog.h"

int64
flake_table_retention(Relation relation)
{
	int64 retention = RelationIsPermanent(relation)
						  ? flake_table_options(RelationGetRelid(relation)).retention
						  : 0;

	return retention != FLAKE_DEFAULT_RETENTION ? retention : flake_retention;
}

FlakeKeep
flake_table_keep(Relation relation)
{
	int64 retention = flake_table_retention(relation);
	FlakeKeep keep = FLAKE_KEEP_NOTHING;

	if (retention > 0)
		keep.stamp = GetCurrentTimestamp() - retention;
	if (RelationIsPermanent(relation))
		flake_keep_for_streams(relation, retention, &keep);
	return keep;
}
