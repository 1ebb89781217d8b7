/*
 * The ways in which options change: the two functions, SECURITY LABEL, and DDL on a key's column.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/relation.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/objectaccess.h"
#include "commands/seclabel.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "src/am/citus.h"
#include "src/am/cluster/background.h"
#include "src/am/cluster/key_text.h"
#include "src/am/cluster/keys.h"
#include "src/am/crypt/change.h"
#include "src/am/crypt/leaks.h"
#include "src/am/object/storage.h"
#include "src/am/options.h"
#include "src/am/upkeep/owner.h"
#include "src/am/upkeep/upkeep.h"
#include "src/base/arguments.h"
#include "src/base/compat.h"
#include "src/base/duration.h"

enum
{
	ARGUMENT_TABLE,
	ARGUMENT_RETENTION,
	ARGUMENT_CLUSTER_BY,
	ARGUMENT_AUTO_CLUSTER,
	ARGUMENT_STORAGE,
	ARGUMENT_ENCRYPTED
};

static object_access_hook_type next_object_access_hook;

/* Upkeep acts on the options that it finds, so it must wait, in all partitions too. */
static List *
lock_tables(Oid relation_id)
{
	return flake_lock_owned_tables(relation_id, ShareUpdateExclusiveLock, "set options of");
}

static List *
begin_change(FunctionCallInfo fcinfo, const char *function)
{
	PreventCommandDuringRecovery(function);
	PreventCommandIfReadOnly(function);
	PreventCommandIfParallelMode(function);
	flake_refuse_null(fcinfo, ARGUMENT_TABLE, "table");
	return lock_tables(PG_GETARG_OID(ARGUMENT_TABLE));
}

/* An owner who may not use the table's stage can still change its other options. */
static bool
is_new_storage(Oid relation_id, const char *storage)
{
	const char *before = flake_read_options(flake_own_options(relation_id)).storage;

	return storage != NULL && (before == NULL || strcmp(before, storage) != 0);
}

/* Encryption comes first, so that no plain object is uploaded. Its compaction moves the table too.
 */
static void
apply_change(Oid relation_id, List *tables, bool has_encrypted, bool has_storage)
{
	for (int i = 0; has_storage && i < list_length(tables); i++)
		flake_check_may_move(list_nth_oid(tables, i));
	if (has_encrypted)
		flake_apply_encryption(relation_id);
	for (int i = 0; has_storage && i < list_length(tables); i++)
		flake_apply_storage(list_nth_oid(tables, i));
}

static void
end_change(Oid relation_id, Jsonb *options, List *tables)
{
	const char *storage = flake_read_options(options).storage;

	if (is_new_storage(relation_id, storage))
		flake_check_storage(relation_id, storage);
	flake_store_options(relation_id, options);
	CommandCounterIncrement();
	for (int i = 0; i < list_length(tables); i++)
		if (flake_clusters_itself(list_nth_oid(tables, i)))
			flake_cluster_note_options(list_nth_oid(tables, i));
}

/* As JSON, in a form that reads the same under every IntervalStyle. */
static char *
retention_json(const Interval *interval)
{
	char text[MAXDATELEN + 1];
	struct pg_itm parts;
	int64 duration;

	/* Checking the result then reports the range. */
	if (!flake_interval_duration(interval, &duration) || duration < 0)
		return "null";
	interval2itm(
		(Interval){.time = duration % USECS_PER_DAY, .day = (int32) (duration / USECS_PER_DAY)},
		&parts);
	EncodeInterval(&parts, INTSTYLE_POSTGRES, text);
	return psprintf("\"%s\"", text);
}

static List *
normalized_keys(Oid relation_id, ArrayType *array)
{
	Relation relation = relation_open(relation_id, NoLock);
	List *keys = flake_normalize_keys(relation, flake_key_texts(array));

	flake_check_keys(relation, keys);
	relation_close(relation, NoLock);
	return keys;
}

FLAKE_SQL_FUNCTION(flake_set_options);

Datum
flake_set_options(PG_FUNCTION_ARGS)
{
	Oid relation_id = PG_GETARG_OID(ARGUMENT_TABLE);
	List *tables = begin_change(fcinfo, "flake.set_options()");
	Jsonb *options;

	options = flake_own_options(relation_id);
	if (!PG_ARGISNULL(ARGUMENT_RETENTION))
		options = flake_options_with(options, "retention",
									 retention_json(PG_GETARG_INTERVAL_P(ARGUMENT_RETENTION)));
	if (!PG_ARGISNULL(ARGUMENT_CLUSTER_BY))
		options = flake_options_with_keys(
			options, normalized_keys(relation_id, PG_GETARG_ARRAYTYPE_P(ARGUMENT_CLUSTER_BY)));
	if (!PG_ARGISNULL(ARGUMENT_STORAGE))
		options = flake_options_with_storage(options,
											 text_to_cstring(PG_GETARG_TEXT_PP(ARGUMENT_STORAGE)));
	if (!PG_ARGISNULL(ARGUMENT_AUTO_CLUSTER))
		options = flake_options_with(options, "auto_cluster",
									 PG_GETARG_BOOL(ARGUMENT_AUTO_CLUSTER) ? "true" : "false");
	if (!PG_ARGISNULL(ARGUMENT_ENCRYPTED))
		options = flake_options_with(options, "encrypted",
									 PG_GETARG_BOOL(ARGUMENT_ENCRYPTED) ? "true" : "false");
	end_change(relation_id, options, tables);
	apply_change(relation_id, tables, !PG_ARGISNULL(ARGUMENT_ENCRYPTED),
				 !PG_ARGISNULL(ARGUMENT_STORAGE));
	PG_RETURN_VOID();
}

FLAKE_SQL_FUNCTION(flake_reset_options);

Datum
flake_reset_options(PG_FUNCTION_ARGS)
{
	Oid relation_id = PG_GETARG_OID(ARGUMENT_TABLE);
	List *tables = begin_change(fcinfo, "flake.reset_options()");
	Jsonb *options;
	bool resets_encrypted = false;
	bool resets_storage = false;
	Datum *names;
	int count;

	if (PG_ARGISNULL(1) || array_contains_nulls(PG_GETARG_ARRAYTYPE_P(1)))
		ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
						errmsg("names of options must not be null")));
	deconstruct_array(PG_GETARG_ARRAYTYPE_P(1), TEXTOID, -1, false, TYPALIGN_INT, &names, NULL,
					  &count);
	options = flake_own_options(relation_id);
	for (int i = 0; i < count; i++)
	{
		flake_check_option_name(TextDatumGetCString(names[i]));
		options = flake_options_without(options, TextDatumGetCString(names[i]));
		resets_encrypted |= strcmp(TextDatumGetCString(names[i]), "encrypted") == 0;
		resets_storage |= strcmp(TextDatumGetCString(names[i]), "storage") == 0;
	}
	end_change(relation_id, options, tables);
	apply_change(relation_id, tables, resets_encrypted, resets_storage);
	PG_RETURN_VOID();
}

static bool
is_table(const ObjectAddress *object)
{
	char kind = object->classId == RelationRelationId && object->objectSubId == 0
					? get_rel_relkind(object->objectId)
					: '\0';

	return kind == RELKIND_RELATION || kind == RELKIND_MATVIEW || kind == RELKIND_PARTITIONED_TABLE;
}

/*
 * A provider can only refuse a label, so this shortens the command's own copy of the text, which
 * PostgreSQL then stores. False if the rest does not fit there, which it does in a dump.
 */
static bool
leave_out_storage(Oid relation_id, char *label, const char *storage)
{
	Jsonb *rest = flake_options_without(
		DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(label))), "storage");
	const char *text = JsonbToCString(NULL, &rest->root, (int) VARSIZE(rest));

	if (strlen(text) > strlen(label))
		return false;
	strlcpy(label, text, strlen(label) + 1);
	ereport(WARNING, (errmsg("table \"%s\" is left without the option \"storage\"",
							 get_rel_name(relation_id)),
					  errdetail("There is no s3:// stage \"%s\" that it may use.", storage),
					  errhint("Move it with flake.set_options() once there is.")));
	return true;
}

static void
check_label_storage(Oid relation_id, const char *label, const char *storage)
{
	bool is_restore = !check_function_bodies && !IsBinaryUpgrade;

	if (!is_restore || flake_may_use_storage(relation_id, storage) ||
		!leave_out_storage(relation_id, unconstify(char *, label), storage))
		flake_check_storage(relation_id, storage);
}

/*
 * A restore turns check_function_bodies off. It may create a key's function later or never, the
 * table with another access method, and no stage. None of that should cost it the other options.
 */
static void
check_label(const ObjectAddress *object, const char *label)
{
	FlakeOptions options = {0};
	Relation relation;

	if (label != NULL && !is_table(object))
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("only tables and materialized views can have a label of flake")));
	if (label != NULL)
		options = flake_read_options(
			DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(label))));
	flake_check_key_syntax(options.cluster_by);
	if (!is_table(object))
		return;
	if (is_new_storage(object->objectId, options.storage))
		check_label_storage(object->objectId, label, options.storage);
	if (flake_is_citus_table(object->objectId))
		ereport(WARNING, (errmsg("only new shards of table \"%s\" get these options",
								 get_rel_name(object->objectId)),
						  errhint(FLAKE_USE_SHARDS_HINT)));
	else if (get_rel_relkind(object->objectId) == RELKIND_PARTITIONED_TABLE ||
			 (label != NULL && check_function_bodies))
		lock_tables(object->objectId);
	CacheInvalidateRelcacheByRelid(object->objectId);
	flake_follow_label(object->objectId, &options);
	if (!check_function_bodies)
		return;
	relation = relation_open(object->objectId, NoLock);
	flake_check_keys(relation, options.cluster_by);
	relation_close(relation, NoLock);
}

/* The caches still have the old one, since the command that changes it has not ended. */
static char *
new_column_name(Oid relation_id, int number)
{
	Relation attributes = table_open(AttributeRelationId, AccessShareLock);
	char *name = NULL;
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple row;

	ScanKeyInit(&keys[0], Anum_pg_attribute_attrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relation_id));
	ScanKeyInit(&keys[1], Anum_pg_attribute_attnum, BTEqualStrategyNumber, F_INT2EQ,
				Int16GetDatum((int16) number));
	scan = systable_beginscan(attributes, AttributeRelidNumIndexId, true, SnapshotSelf,
							  lengthof(keys), keys);
	if (HeapTupleIsValid(row = systable_getnext(scan)))
		name = pstrdup(NameStr(((Form_pg_attribute) GETSTRUCT(row))->attname));
	systable_endscan(scan);
	table_close(attributes, AccessShareLock);
	return name;
}

/* As with an index, a key goes when one of its columns does. */
static void
follow_column(Oid relation_id, int number, bool is_dropped)
{
	Jsonb *options = flake_own_options(relation_id);
	List *keys = flake_read_options(options).cluster_by;
	char *old_name = keys != NIL ? get_attname(relation_id, (AttrNumber) number, true) : NULL;
	char *new_name = old_name != NULL && !is_dropped ? new_column_name(relation_id, number) : NULL;
	bool is_changed = false;
	ListCell *cell;

	if (old_name == NULL || (!is_dropped && (new_name == NULL || strcmp(old_name, new_name) == 0)))
		return;
	foreach(cell, keys)
	{
		char *renamed = flake_rename_in_key(lfirst(cell), old_name, is_dropped ? "" : new_name);

		if (renamed == NULL)
			continue;
		is_changed = true;
		if (is_dropped)
		{
			ereport(NOTICE, (errmsg("table \"%s\" is no longer clustered by %s",
									get_rel_name(relation_id), (char *) lfirst(cell))));
			keys = foreach_delete_current(keys, cell);
		}
		else
			lfirst(cell) = renamed;
	}
	if (is_changed)
		flake_store_options(relation_id, keys != NIL
											 ? flake_options_with_keys(options, keys)
											 : flake_options_without(options, "cluster_by"));
}

static void
access_object(ObjectAccessType access, Oid class_id, Oid object_id, int column, void *argument)
{
	if (next_object_access_hook != NULL)
		next_object_access_hook(access, class_id, object_id, column, argument);

	if (class_id == RelationRelationId && column > 0 &&
		(access == OAT_DROP || access == OAT_POST_ALTER))
		follow_column(object_id, column, access == OAT_DROP);
}

void
flake_options_init(void)
{
	register_label_provider(FLAKE_LABEL_PROVIDER, check_label);
	next_object_access_hook = object_access_hook;
	object_access_hook = access_object;
}
