/*
 * The new table shares the pages of the dropped store as a clone does, and never takes over its
 * file, which a TRUNCATE in the same transaction would empty in place.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/reloptions.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "src/am/share.h"
#include "src/am/table.h"
#include "src/anchor/counter.h"
#include "src/catalog/past.h"
#include "src/history/clone/arguments.h"
#include "src/history/clone/rows.h"
#include "src/history/undrop/dropped.h"
#include "src/history/undrop/revive.h"
#include "src/store/home.h"

static bool
role_exists(Oid role)
{
	return !OidIsValid(role) || SearchSysCacheExists1(AUTHOID, ObjectIdGetDatum(role));
}

void
flake_check_role_exists(Oid role, const char *object)
{
	if (!role_exists(role))
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("cannot undrop %s, since its role no longer exists", object),
				 errdetail("The role had OID %u. A new one of its name is another role.", role)));
}

/* Where PostgreSQL has versions, it refuses older values even if the type was changed back. */
static bool
has_other_version(Oid relation_id, AttrNumber number, const char *version)
{
	ListCell *cell;

	foreach(cell,
			version != NULL ? untransformRelOptions(get_attoptions(relation_id, number)) : NIL)
		if (strcmp(lfirst_node(DefElem, cell)->defname, "pg_attver") == 0)
			return strcmp(defGetString(lfirst(cell)), version) != 0;
	return false;
}

/* A dropped attribute is skipped when a value is read. */
static bool
attribute_has_changed(const FlakeStep *step)
{
	Oid relation_id = get_typ_typrelid(linitial_oid(step->ids));
	AttrNumber number = (AttrNumber) lsecond_oid(step->ids);
	Oid type = number != 0 ? get_atttype(relation_id, number) : InvalidOid;

	return OidIsValid(type) &&
		   (type != lthird_oid(step->ids) || has_other_version(relation_id, number, step->tail));
}

/* Types are known by OID, which pg_upgrade keeps and a rename does not change. */
static void
check_type(FlakeRevival *revival, const FlakeStep *step)
{
	Oid id = linitial_oid(step->ids);
	HeapTuple row = SearchSysCacheCopy1(TYPEOID, ObjectIdGetDatum(id));
	Form_pg_type type;

	if (!HeapTupleIsValid(row))
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("cannot undrop a table whose type %s no longer exists", step->object),
				 errdetail("A new type of that name cannot read the stored values.")));
	if (attribute_has_changed(step))
		ereport(ERROR, (errcode(ERRCODE_DATATYPE_MISMATCH),
						errmsg("cannot undrop a table whose type %s has changed", step->object),
						errdetail("The type of its attribute number %u has been altered.",
								  lsecond_oid(step->ids))));
	type = (Form_pg_type) GETSTRUCT(row);
	flake_rename(revival->rebuild.renames, (FlakeName){step->schema, step->name},
				 (FlakeName){get_namespace_name(type->typnamespace), NameStr(type->typname)},
				 false);
}

void
flake_revive_definition(FlakeRevival *revival, void *definition, Oid role)
{
	int level = flake_use_definition_settings();
	List *steps = flake_read_definition(definition);
	ListCell *cell;

	foreach(cell, steps)
	{
		FlakeStep *step = lfirst(cell);

		step->role = role;
		if (step->kind == FLAKE_STEP_TYPE)
			check_type(revival, step);
		for (int i = 0; step->kind == FLAKE_STEP_POLICY && i < list_length(step->ids); i++)
			flake_check_role_exists(list_nth_oid(step->ids, i), step->object);

		/* Dropping the role would have needed the grant revoked. */
		if (step->kind == FLAKE_STEP_GRANT && step->ids != NIL &&
			!role_exists(linitial_oid(step->ids)))
			step->problem = "the role no longer exists";
		step->is_done = step->kind == FLAKE_STEP_REVOCATION && !OidIsValid(role);
	}
	revival->rebuild.steps = list_concat(revival->rebuild.steps, steps);
	AtEOXact_GUC(false, level);
}

static bool
may_create_in(Oid role, const char *schema)
{
	Oid id = flake_find_schema(schema);

	return OidIsValid(id) && flake_may_use_schema(role, id, "CREATE") &&
		   flake_may_use_schema(role, id, "USAGE");
}

/*
 * A partition's owner may lack the rights of the table's. Its steps then get no role, so that the
 * rules for other roles' code apply. What all partitions repeat from the table is not its code.
 */
static void
distrust_partitions(List *steps, List *members)
{
	const FlakeDropped *table = linitial(members);
	bool has_own_code = false;
	List *distrusted = NIL;
	ListCell *cell;

	foreach(cell, members)
		if (!has_privs_of_role(((const FlakeDropped *) lfirst(cell))->owner, table->owner))
			distrusted =
				lappend_oid(distrusted, ((const FlakeDropped *) lfirst(cell))->relation_id);
	foreach(cell, steps)
	{
		const FlakeStep *step = lfirst(cell);

		if (step->rank == FLAKE_RANK_TABLES && step->relation_id == table->relation_id)
			has_own_code = step->is_foreign;
	}
	foreach(cell, steps)
	{
		FlakeStep *step = lfirst(cell);
		bool repeats_table = step->rank == FLAKE_RANK_TABLES ? has_own_code
															 : step->kind == FLAKE_STEP_TABLE ||
																   step->kind == FLAKE_STEP_DOMAIN;

		if (step->is_foreign && !repeats_table && list_member_oid(distrusted, step->relation_id))
			step->role = InvalidOid;
	}
}

void
flake_revive_table(FlakeRevival *revival, List *members, FlakeName target)
{
	const FlakeDropped *table = linitial(members);
	FlakeRenames *renames = revival->rebuild.renames;
	int first_step = list_length(revival->rebuild.steps);
	bool as_owner;
	ListCell *cell;

	foreach(cell, members)
		flake_check_role_exists(((const FlakeDropped *) lfirst(cell))->owner,
								psprintf("table \"%s\"", table->table_name));
	as_owner = may_create_in(table->owner, target.schema);
	foreach(cell, members)
	{
		const FlakeDropped *member = lfirst(cell);
		FlakeName from = {member->schema_name, member->table_name};
		bool keeps_schema = strcmp(from.schema, table->schema_name) != 0 &&
							may_create_in(as_owner ? table->owner : GetUserId(), from.schema);

		flake_rename_relation(renames, member->relation_id, from,
							  member == table
								  ? target
								  : flake_choose_name(renames, table->relation_id, from,
													  keeps_schema ? from.schema : NULL));
		revival->rebuild.checks_constraints |= member->was_changed;
	}
	revival->members = list_concat(revival->members, members);
	flake_revive_definition(revival, table->definition, as_owner ? table->owner : InvalidOid);
	distrust_partitions(list_copy_tail(revival->rebuild.steps, first_step), members);
}

/* Does for a DROP of this transaction what its commit would have done. Returns the history's id. */
static int64
end_history_now(const FlakeDropped *member, const FlakeHistory *history)
{
	Snapshot snapshot = flake_own_snapshot();
	uint64 store_id = flake_home_of_relation(snapshot, member->relation_id).store_id;

	UnregisterSnapshot(snapshot);
	if (history->count > 0 && history->eras[history->count - 1].ending != FLAKE_ENDING_DROP)
	{
		flake_record_era(member->relation_id,
						 (FlakeEra){flake_next_stamp(), member->xid, FLAKE_ENDING_DROP, store_id});
		flake_forget_home(store_id);
	}
	return member->relation_id;
}

/* Gives the table the history, and returns the rows that it ended with. */
static const FlakeManifest *
take_history(const FlakeDropped *member, Oid table_id)
{
	int64 history_id = flake_dropped_history(member->member_id);
	const FlakeManifest *manifest;
	FlakeHistory history;
	Snapshot snapshot;
	FlakePast past;

	if (member->xid == flake_own_xid())
	{
		history = flake_current_history(member->relation_id);
		history_id = end_history_now(member, &history);
	}
	flake_move_history(history_id, table_id);
	history = flake_current_history(table_id);
	snapshot = flake_own_snapshot();
	if (history.count == 0 || history.eras[history.count - 1].ending != FLAKE_ENDING_DROP ||
		!flake_find_past(snapshot, history.eras[history.count - 1].store_id,
						 (FlakeInstant){DT_NOEND}, member->table_name, &past))
		ereport(ERROR,
				(errcode(ERRCODE_DATA_CORRUPTED),
				 errmsg("catalog lacks the rows of dropped table \"%s\"", member->table_name),
				 errhint("Restore the table from a backup.")));
	manifest = flake_past_manifest(snapshot, &past, member->table_name);
	UnregisterSnapshot(snapshot);
	return manifest;
}

static void
fill_table(const FlakeRevival *revival, const FlakeDropped *member)
{
	Oid id = flake_new_relation_id(revival->rebuild.renames, member->relation_id);
	Relation table = relation_open(id, NoLock);

	if (!flake_is_table(table) || !flake_restore_columns(table, member->columns))
		ereport(ERROR, (errcode(ERRCODE_DATATYPE_MISMATCH),
						errmsg("cannot undrop table \"%s\", since its types have changed",
							   member->table_name)));
	flake_share_rows(table, table, take_history(member, id));
	relation_close(table, NoLock);
}

void
flake_revive(FlakeRevival *revival)
{
	int level = flake_use_definition_settings();
	ListCell *cell;

	/* A domain may have gained a constraint meanwhile. */
	revival->rebuild.checks_domains = true;
	flake_rebuild_begin(&revival->rebuild);
	foreach(cell, revival->members)
		if (((const FlakeDropped *) lfirst(cell))->columns != NULL)
			fill_table(revival, lfirst(cell));
	flake_rebuild_finish(&revival->rebuild);
	foreach(cell, revival->members)
	{
		const FlakeDropped *member = lfirst(cell);

		/* As if recursing, which checks no privilege: the owner only gets back what it had. */
		ATExecChangeOwner(flake_new_relation_id(revival->rebuild.renames, member->relation_id),
						  member->owner, true, AccessExclusiveLock);
		CommandCounterIncrement();
		if (member->id == member->member_id)
			flake_remove_dropped(member->id);
	}
	AtEOXact_GUC(false, level);
	flake_report_problems(&revival->rebuild, WARNING);
}
