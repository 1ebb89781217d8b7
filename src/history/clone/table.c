/*
 * flake.clone_table
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/namespace.h"
#include "nodes/makefuncs.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "src/am/past/travel.h"
#include "src/am/table.h"
#include "src/base/arguments.h"
#include "src/base/compat.h"
#include "src/history/clone/arguments.h"
#include "src/history/clone/clone.h"

enum
{
	SOURCE,
	TARGET,
	AT,
	COPY_GRANTS
};

static void
lock_source(Oid id, const FlakePoint *point)
{
	Relation source = try_relation_open(id, AccessShareLock);

	if (source == NULL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE),
						errmsg("relation with OID %u does not exist", id)));
	if (source->rd_rel->relkind != RELKIND_PARTITIONED_TABLE &&
		(source->rd_rel->relkind != RELKIND_RELATION || !flake_is_table(source)))
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("\"%s\" is not a flake table", RelationGetRelationName(source)),
						errhint("Copy it with CREATE TABLE AS.")));
	if (point != NULL && !RelationIsPermanent(source))
		flake_report_out_of_range(source, flake_point_time(*point));
	relation_close(source, NoLock);
}

/* Where CREATE TABLE would put it. */
static FlakeName
resolve_target(FlakeName target)
{
	RangeVar *name = makeRangeVar((char *) target.schema, (char *) target.name, -1);

	target.schema =
		get_namespace_name_or_temp(RangeVarGetAndCheckCreationNamespace(name, NoLock, NULL));
	flake_check_name_is_free(target, "Choose another name for the clone.");
	return target;
}

static void
report_unborn(List *sources, TimestampTz time)
{
	ListCell *cell;

	foreach(cell, sources)
		if (((const FlakeSource *) lfirst(cell))->is_unborn)
			flake_report_out_of_range(
				relation_open(((const FlakeSource *) lfirst(cell))->id, NoLock), time);
}

/* Through triggers and foreign keys, work on the clone would reach other tables. */
static void
choose_steps(FlakeRebuild *rebuild, bool copies_grants, bool is_temporary)
{
	ListCell *cell;

	foreach(cell, rebuild->steps)
	{
		FlakeStep *step = lfirst(cell);

		if (step->kind == FLAKE_STEP_TRIGGER || step->kind == FLAKE_STEP_LINK ||
			step->kind == FLAKE_STEP_PARENT)
			step->problem = "it would tie the clone to other tables";
		step->is_done = step->kind == FLAKE_STEP_REVOCATION ||
						(step->kind == FLAKE_STEP_GRANT && !copies_grants) ||
						(step->kind == FLAKE_STEP_UNLOGGED && is_temporary);
	}
}

static void
report_copies(const FlakeClone *clone)
{
	ListCell *cell;

	foreach(cell, clone->sources)
	{
		const FlakeSource *source = lfirst(cell);

		if (source->why_copied != NULL)
			ereport(NOTICE, (errmsg("table %s is copied: %s",
									flake_quote_name(flake_name_of_relation(source->id)),
									source->why_copied)));
	}
}

FLAKE_SQL_FUNCTION(flake_clone_table);

Datum
flake_clone_table(PG_FUNCTION_ARGS)
{
	const FlakePoint *point = PG_ARGISNULL(AT) ? NULL : &FLAKE_GETARG_POINT(AT);
	FlakeClone clone = {.rebuild = {flake_renames_create()}};
	Oid source_id = PG_GETARG_OID(SOURCE);
	FlakeName target;
	List *sources;
	int level;

	flake_refuse_null(fcinfo, SOURCE, "source");
	flake_refuse_null(fcinfo, TARGET, "target");
	flake_refuse_null(fcinfo, COPY_GRANTS, "copy_grants");
	flake_check_may_create("flake.clone_table()");
	lock_source(source_id, point);
	flake_clone_add(&clone, source_id);
	target = resolve_target(flake_parse_name(PG_GETARG_DATUM(TARGET)));
	sources = clone.sources;
	if (flake_clone_fix_point(&clone, point) != NIL)
		report_unborn(sources, clone.time);

	level = flake_use_definition_settings();
	flake_rename_relation(clone.rebuild.renames, source_id, flake_name_of_relation(source_id),
						  target);
	flake_clone_describe(&clone);
	choose_steps(&clone.rebuild, PG_GETARG_BOOL(COPY_GRANTS),
				 strcmp(target.schema, "pg_temp") == 0);
	flake_clone_build(&clone);
	AtEOXact_GUC(false, level);

	report_copies(&clone);
	flake_report_problems(&clone.rebuild, NOTICE);
	PG_RETURN_OID(flake_new_relation_id(clone.rebuild.renames, source_id));
}
