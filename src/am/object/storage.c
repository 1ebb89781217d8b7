/*
 * The right to use a stage is checked of whoever sets the option, as for a tablespace.
 */
#include "postgres.h"

#include "foreign/foreign.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "src/am/object/storage.h"
#include "src/am/options.h"
#include "src/am/past/alarm.h"
#include "src/base/define_setting.h"
#include "src/store/object/upload.h"
#include "src/store/s3/client.h"

static char *default_storage;

void
flake_storage_init(void)
{
	DefineCustomStringVariable(
		"flake.default_storage",
		"Where tables without the option \"storage\" write their partitions.",
		"Either \"" FLAKE_LOCAL_STORAGE "\" or the name of an s3:// stage.", &default_storage,
		FLAKE_LOCAL_STORAGE, PGC_SUSET, GUC_IS_NAME, NULL, NULL, NULL);
}

static bool
is_local(const char *storage)
{
	return strcmp(storage, FLAKE_LOCAL_STORAGE) == 0;
}

static FlakeDestination
enter_stage(const char *name)
{
	FlakeDestination destination = flake_enter_stage(name);

	/* The supervisor then plans its clean-up, also if this transaction aborts. */
	if (destination.is_new)
		flake_alarm_ring();
	return destination;
}

/* NULL if it has no option. The new file of a rewrite goes by its table's. */
static const char *
option_of(Relation relation)
{
	Oid rewritten_id = relation->rd_rel->relrewrite;

	if (RelationUsesLocalBuffers(relation))
		return FLAKE_LOCAL_STORAGE;
	return flake_table_options(OidIsValid(rewritten_id) ? rewritten_id : RelationGetRelid(relation))
		.storage;
}

FlakeDestination
flake_table_destination(Relation relation)
{
	const char *storage = option_of(relation);

	if (storage == NULL)
		storage = default_storage;
	return is_local(storage) ? (FlakeDestination){0} : enter_stage(storage);
}

FlakePlacement
flake_table_placement(Relation relation, bool uses_default)
{
	const char *storage = option_of(relation);

	if (storage == NULL && !uses_default)
		return (FlakePlacement){0};
	if (storage == NULL)
		storage = default_storage;
	return (FlakePlacement){true, is_local(storage) ? list_make1_int(0)
													: flake_stages_of_server(storage)};
}

FlakeLocation
flake_place_partition(Relation relation, FlakeDestination destination, const FlakeImage *image)
{
	return destination.stage != 0 ? flake_upload_start(destination, image)
								  : flake_store_write(relation, image);
}

void
flake_check_storage(Oid relation_id, const char *storage)
{
	/* pg_upgrade is still creating the catalog, and will bring the old one's rows. */
	if (is_local(storage) || IsBinaryUpgrade)
		return;
	if (get_rel_persistence(relation_id) == RELPERSISTENCE_TEMP)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("temporary table \"%s\" cannot be stored in a stage",
							   get_rel_name(relation_id)),
						errhint("Use an unlogged table.")));

	/* First so that nobody else can take the lock, and again since it may be another server now. */
	flake_s3_find_stage(storage, true);
	enter_stage(storage);
	flake_s3_find_stage(storage, true);
}

bool
flake_may_use_storage(Oid relation_id, const char *storage)
{
	if (is_local(storage))
		return true;
	return get_rel_persistence(relation_id) != RELPERSISTENCE_TEMP &&
		   flake_is_s3_stage(get_foreign_server_oid(storage, true)) &&
		   DatumGetBool(DirectFunctionCall2(has_server_privilege_name, CStringGetTextDatum(storage),
											CStringGetTextDatum("USAGE")));
}
