/*
 * flake.clustering_info(). What it tells follows from the keys' values, so it is for those who may
 * read them in every row.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/objectaddress.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "src/am/cluster/key_text.h"
#include "src/am/cluster/ranges.h"
#include "src/am/options.h"
#include "src/am/table.h"
#include "src/am/upkeep/owner.h"
#include "src/base/arguments.h"

typedef struct Totals
{
	int64 partitions;
	double overlaps;
	double depth;
} Totals;

static void
deny(Oid relation_id)
{
	aclcheck_error(ACLCHECK_NO_PRIV, get_relkind_objtype(get_rel_relkind(relation_id)),
				   get_rel_name(relation_id));
}

static bool
may_read_all_columns(Oid relation_id)
{
	return pg_class_aclcheck(relation_id, GetUserId(), ACL_SELECT) == ACLCHECK_OK;
}

/* As in a query, the privileges that count are those on the table that was named. */
static void
check_columns(Oid named_id, Relation relation, const FlakeKeys *keys)
{
	int number = -1;

	if (may_read_all_columns(named_id))
		return;
	while ((number = bms_next_member(keys->attributes, number)) >= 0)
	{
		const char *name = NameStr(TupleDescAttr(RelationGetDescr(relation), number - 1)->attname);

		if (pg_attribute_aclcheck(named_id, get_attnum(named_id, name), GetUserId(), ACL_SELECT) !=
			ACLCHECK_OK)
			deny(named_id);
	}
}

static List *
lock_readable_tables(Oid relation_id)
{
	List *tables;

	if (!may_read_all_columns(relation_id) &&
		pg_attribute_aclcheck_all(relation_id, GetUserId(), ACL_SELECT, ACLMASK_ANY) != ACLCHECK_OK)
		deny(relation_id);
	tables = flake_lock_tables(relation_id, AccessShareLock, "measure the clustering of");
	if (check_enable_rls(relation_id, InvalidOid, true) == RLS_ENABLED)
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("cannot measure the clustering of \"%s\" under row-level security",
							   get_rel_name(relation_id)),
						errdetail("The result would depend on rows that a policy may hide."),
						errhint("Ask as a role to which the table's policies do not apply.")));
	return tables;
}

static void
measure(Relation relation, const FlakeKeys *keys, Totals *totals)
{
	FlakeLayout layout =
		flake_lay_out(relation, flake_table_manifest_quietly(relation, GetActiveSnapshot()), keys,
					  &(FlakeRangeCache){CurrentMemoryContext});
	const int *overlaps = flake_layout_overlaps(&layout);
	const int *depths = flake_layout_depths(&layout);

	totals->partitions += layout.count;
	for (int i = 0; i < layout.count; i++)
	{
		totals->overlaps += overlaps[i];
		totals->depth += depths[i];
	}
}

/* The table's keys are its owner's code, and given ones the caller's. Each runs with their rights.
 */
static void
measure_table(Oid named_id, Relation relation, List *given, Totals *totals)
{
	FlakeCaller caller;
	FlakeKeys keys;

	if (given != NIL)
	{
		keys = flake_resolve_keys(relation, given);
		check_columns(named_id, relation, &keys);
		measure(relation, &keys, totals);
		return;
	}
	caller = flake_become_owner(relation);
	keys = flake_resolve_stored_keys(relation,
									 flake_table_options(RelationGetRelid(relation)).cluster_by);
	flake_become_caller(caller);
	check_columns(named_id, relation, &keys);
	caller = flake_become_owner(relation);
	if (keys.count > 0)
		measure(relation, &keys, totals);
	flake_become_caller(caller);
}

FLAKE_SQL_FUNCTION(flake_clustering_info);

Datum
flake_clustering_info(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	List *given = PG_ARGISNULL(1) ? NIL : flake_key_texts(PG_GETARG_ARRAYTYPE_P(1));
	Oid named_id = PG_GETARG_OID(0);
	Totals totals = {0};
	List *tables;
	ListCell *cell;

	flake_refuse_null(fcinfo, 0, "table");
	InitMaterializedSRF(fcinfo, 0);
	tables = lock_readable_tables(named_id);
	if (given == NIL)
		flake_require_keys(named_id, tables);
	foreach(cell, tables)
	{
		MemoryContext caller = MemoryContextSwitchTo(AllocSetContextCreate(
			CurrentMemoryContext, "flake clustering", ALLOCSET_DEFAULT_SIZES));
		Relation relation = relation_open(lfirst_oid(cell), NoLock);

		measure_table(named_id, relation, given, &totals);
		MemoryContextDelete(MemoryContextSwitchTo(caller));
		relation_close(relation, NoLock);
	}
	tuplestore_putvalues(
		result->setResult, result->setDesc,
		(Datum[]){Int64GetDatum(totals.partitions),
				  Float8GetDatum(totals.overlaps / (double) Max(totals.partitions, 1)),
				  Float8GetDatum(totals.depth / (double) Max(totals.partitions, 1))},
		(bool[3]){0});
	return (Datum) 0;
}
