/*
 * The SQL functions that load files: copy_into and import_files.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/varlena.h"

#include "src/load/ingest/arguments.h"
#include "src/load/ingest/forget.h"
#include "src/load/ingest/history.h"
#include "src/load/ingest/infer.h"
#include "src/scan/warehouse/warehouse.h"

static const char *const copy_option_keys[] = {"match_by", NULL};

static FlakeOnError
parse_on_error(const char *text)
{
	static const char *const names[] = {"abort", "continue", "skip_file"};

	for (int index = 0; index < (int) lengthof(names); index++)
		if (pg_strcasecmp(text, names[index]) == 0)
			return (FlakeOnError) index;
	ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("invalid value for on_error: \"%s\"", text),
					errhint("It must be \"abort\", \"continue\" or \"skip_file\".")));
}

static FlakeLoadTarget *
open_target(Oid relation_id, const char *function)
{
	PreventCommandIfParallelMode(function);
	flake_target_check(relation_id);
	if (!isTempNamespace(get_rel_namespace(relation_id)))
		PreventCommandIfReadOnly(function);
	PreventCommandDuringRecovery(function);
	flake_warehouse_enter();

	/* The caller's query does not see what follows. */
	GetCurrentCommandId(true);
	CommandCounterIncrement();
	flake_load_history_watch(relation_id);
	return flake_target_open(relation_id);
}

/* Every load claims its files in the same order, so two do not wait for each other. */
static FlakeLoadedFile *
load_entries(FlakeFileLoad *load, List *entries, bool force)
{
	Oid relation_id = RelationGetRelid(load->target->relation);
	FlakeLoadedFile *files = palloc0(list_length(entries) * sizeof(FlakeLoadedFile));
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "flake load history", ALLOCSET_DEFAULT_SIZES);

	load->context = CurrentMemoryContext;
	load->files = palloc(list_length(entries) * sizeof(FlakeLoadedFile *));
	MemoryContextSwitchTo(scratch);
	for (int index = 0; index < list_length(entries); index++, MemoryContextReset(scratch))
	{
		FlakeLoadedFile *file = &files[index];

		file->entry = list_nth(entries, index);
		file->load_id =
			flake_load_history_claim(relation_id, load->set.location, file->entry, force);
		if (file->load_id != 0)
			load->files[load->file_count++] = file;
	}
	MemoryContextSwitchTo(load->context);
	CommandCounterIncrement();
	flake_load_files(load);

	MemoryContextSwitchTo(scratch);
	for (int index = 0; index < load->file_count; index++, MemoryContextReset(scratch))
		flake_load_history_finish(relation_id, load->files[index]);
	MemoryContextSwitchTo(load->context);
	flake_target_close(load->target);
	return files;
}

static void
return_file(ReturnSetInfo *result, const FlakeLoadedFile *file)
{
	Datum values[] = {CStringGetTextDatum(file->entry->name),
					  CStringGetTextDatum(flake_load_status(file)), UInt64GetDatum(file->rows),
					  UInt64GetDatum(file->rejected),
					  CStringGetTextDatum(file->first_error != NULL ? file->first_error : "")};
	bool nulls[lengthof(values)] = {[4] = file->first_error == NULL};

	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

FLAKE_SQL_FUNCTION(flake_copy_into);

Datum
flake_copy_into(PG_FUNCTION_ARGS)
{
	FlakeFileLoad load = {.set = flake_file_set_arguments(fcinfo, 1, 4, copy_option_keys),
						  .on_error = parse_on_error(flake_required_text(fcinfo, 5, "on_error"))};
	FlakeLoadedFile *files;
	List *entries;

	flake_require_argument(fcinfo, 0, "target");
	flake_require_argument(fcinfo, 6, "force");
	InitMaterializedSRF(fcinfo, 0);
	load.target = open_target(PG_GETARG_OID(0), "copy_into()");
	load.target->match_by = flake_target_match_by(load.target, load.set.options);
	entries = flake_location_list(load.set.location, flake_optional_text(fcinfo, 3));
	files = load_entries(&load, entries, PG_GETARG_BOOL(6));
	for (int index = 0; index < list_length(entries); index++)
		return_file((ReturnSetInfo *) fcinfo->resultinfo, &files[index]);
	return (Datum) 0;
}

/* Before the files are read, which may take long. */
static Oid
schema_for_new_table(RangeVar *name)
{
	Oid existing;
	Oid schema = RangeVarGetAndCheckCreationNamespace(name, NoLock, &existing);

	if (OidIsValid(existing))
		ereport(ERROR, (errcode(ERRCODE_DUPLICATE_TABLE),
						errmsg("relation \"%s\" already exists", name->relname),
						errhint("flake.copy_into loads files into a table that exists.")));
	return schema;
}

/* No column is NOT NULL, since a later file may have a gap where these have none. */
static Oid
create_table(Oid schema, const char *name, FlakeInferredSchema columns)
{
	StringInfoData command;

	initStringInfo(&command);
	appendStringInfo(&command, "CREATE TABLE %s (",
					 quote_qualified_identifier(get_namespace_name(schema), name));
	for (int number = 0; number < columns.count; number++)
	{
		const FlakeInferredColumn *column = &columns.columns[number];

		appendStringInfo(
			&command, "%s%s %s", number > 0 ? ", " : "", quote_identifier(column->name.data),
			format_type_extended(column->type, column->typmod,
								 FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY));
	}
	appendStringInfoString(&command, ") USING flake");
	SPI_connect();
	if (SPI_execute(command.data, false, 0) != SPI_OK_UTILITY)
		elog(ERROR, "could not create table \"%s\"", name);
	SPI_finish();
	return get_relname_relid(name, schema);
}

FLAKE_SQL_FUNCTION(flake_import_files);

Datum
flake_import_files(PG_FUNCTION_ARGS)
{
	RangeVar *name = makeRangeVarFromNameList(
		textToQualifiedNameList(cstring_to_text(flake_required_text(fcinfo, 0, "target"))));
	FlakeFileLoad load = {.set = flake_file_set_arguments(fcinfo, 1, 3, flake_infer_option_keys)};
	FlakeInferredSchema columns;
	List *entries;
	Oid schema;
	Oid relation_id;

	PreventCommandIfReadOnly("import_files()");
	schema = schema_for_new_table(name);
	flake_warehouse_enter();
	entries = flake_location_list(load.set.location, flake_optional_text(fcinfo, 4));
	columns = flake_infer_columns(&load.set, entries);
	if (columns.count == 0)
		ereport(ERROR,
				(errcode(ERRCODE_NO_DATA_FOUND),
				 entries == NIL
					 ? errmsg("there is no file at \"%s\"", load.set.location->shown)
					 : errmsg("the files at \"%s\" have no fields", load.set.location->shown),
				 errhint("flake.list_files shows the files of a location.")));
	relation_id = create_table(schema, name->relname, columns);

	load.target = open_target(relation_id, "import_files()");
	load.target->match_by = columns.is_whole ? FLAKE_MATCH_WHOLE : FLAKE_MATCH_BY_NAME;
	load.target->takes_empty_objects = true;
	load_entries(&load, entries, false);
	PG_RETURN_OID(relation_id);
}
