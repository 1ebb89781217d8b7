/*
 * The flake.* settings.
 */
#include "postgres.h"

#include <limits.h>

#include "miscadmin.h"

#include "src/base/cpu.h"
#include "src/base/define_setting.h"
#include "src/base/duration.h"
#include "src/base/settings.h"
#include "src/base/vector.h"

int flake_engine = FLAKE_ENGINE_AUTO;
int flake_skew_handling = FLAKE_SKEW_AUTO;
int flake_skew_model = FLAKE_MODEL_IDLE_TIME;
int flake_anchor_guard = FLAKE_SWITCH_ENFORCE;
int flake_anchor_transfer = FLAKE_SWITCH_ENFORCE;
int flake_anchor_recovery = FLAKE_SWITCH_ENFORCE;
int flake_heartbeat_timeout_ms = 10000;
int flake_detached_workers = -1;
int64 flake_retention = USECS_PER_DAY;
int flake_catalog_cache_kb = 128 * 1024;
int flake_lookup_cache_kb = 256 * 1024;
int flake_query_memory_kb = 1024 * 1024;
int flake_write_memory_kb = 96 * 1024;
int flake_partition_rows = FLAKE_PARTITION_ROWS;
int flake_inline_rows = 64;
int flake_batch_rows = FLAKE_BATCH_ROWS;
uint64 flake_hash_mask = PG_UINT64_MAX;
bool flake_enable_io_uring = true;
bool flake_allow_unpublished_writes = false;
bool flake_is_preloaded = false;

static char *retention_text;
static bool enable_avx2 = true;
static bool colliding_hashes = false;

static const struct config_enum_entry engine_modes[] = {
	{"auto", FLAKE_ENGINE_AUTO, false},
	{"off", FLAKE_ENGINE_OFF, false},
	{"force", FLAKE_ENGINE_FORCE, false},
	{"require", FLAKE_ENGINE_REQUIRE, false},
	{NULL, 0, false},
};

static const struct config_enum_entry skew_handlings[] = {
	{"auto", FLAKE_SKEW_AUTO, false},
	{"off", FLAKE_SKEW_OFF, false},
	{"force", FLAKE_SKEW_FORCE, false},
	{NULL, 0, false},
};

static const struct config_enum_entry skew_models[] = {
	{"idle_time", FLAKE_MODEL_IDLE_TIME, false},
	{"row_percentage", FLAKE_MODEL_ROW_PERCENTAGE, false},
	{NULL, 0, false},
};

static const struct config_enum_entry anchor_switches[] = {
	{"enforce", FLAKE_SWITCH_ENFORCE, false},
	{"dry_run", FLAKE_SWITCH_DRY_RUN, false},
	{"off", FLAKE_SWITCH_OFF, false},
	{NULL, 0, false},
};

static void
assign_avx2(bool enable, void *extra)
{
	flake_use_avx2 = enable && flake_cpu_has_avx2();
}

static void
assign_colliding_hashes(bool collide, void *extra)
{
	flake_hash_mask = collide ? 0 : PG_UINT64_MAX;
}

static bool
check_retention(char **text, void **extra, GucSource source)
{
	int64 retention;

	if (flake_parse_retention(*text, &retention))
		return true;
	GUC_check_errdetail("Retention is an interval or a number of days, from 0 to %d days.",
						FLAKE_MOST_RETENTION_DAYS);
	return false;
}

static void
assign_retention(const char *text, void *extra)
{
	flake_parse_retention(text, &flake_retention);
}

static void
define_test_settings(void)
{
	DefineCustomIntVariable("flake.debug_batch_rows", "Sets the most rows in a batch, for tests.",
							NULL, &flake_batch_rows, FLAKE_BATCH_ROWS, 1, FLAKE_BATCH_ROWS,
							PGC_USERSET, GUC_NOT_IN_SAMPLE, NULL, NULL, NULL);
	DefineCustomBoolVariable("flake.debug_colliding_hashes",
							 "Gives all keys the same hash, for tests.", NULL, &colliding_hashes,
							 false, PGC_USERSET, GUC_NOT_IN_SAMPLE, NULL, assign_colliding_hashes,
							 NULL);
}

static void
define_skew_settings(void)
{
	DefineCustomEnumVariable("flake.skew_handling", "Sets when idle workers take over skewed work.",
							 NULL, &flake_skew_handling, FLAKE_SKEW_AUTO, skew_handlings,
							 PGC_USERSET, GUC_EXPLAIN, NULL, NULL, NULL);
	DefineCustomEnumVariable("flake.skew_model", "Sets how skew is detected.", NULL,
							 &flake_skew_model, FLAKE_MODEL_IDLE_TIME, skew_models, PGC_USERSET,
							 GUC_EXPLAIN, NULL, NULL, NULL);
}

static void
define_switch(const char *name, const char *description, int *variable)
{
	DefineCustomEnumVariable(name, description, NULL, variable, FLAKE_SWITCH_ENFORCE,
							 anchor_switches, PGC_SUSET, 0, NULL, NULL, NULL);
}

static void
define_anchor_settings(void)
{
	define_switch("flake.anchor_guard", "Sets whether only a statement's owner may commit it.",
				  &flake_anchor_guard);
	define_switch("flake.anchor_transfer", "Sets whether a retry moves to another instance.",
				  &flake_anchor_transfer);
	define_switch("flake.anchor_recovery", "Sets whether a dead instance's anchors are claimed.",
				  &flake_anchor_recovery);
	DefineCustomIntVariable("flake.heartbeat_timeout",
							"Sets how long an instance may stand still before it blocks itself.",
							NULL, &flake_heartbeat_timeout_ms, 10000, 100, 3600 * 1000, PGC_SUSET,
							GUC_UNIT_MS, NULL, NULL, NULL);
	DefineCustomIntVariable(
		"flake.detached_workers",
		"Sets the most detached statements and tasks that a database runs at once.",
		"-1 means half of max_worker_processes.", &flake_detached_workers, -1, -1, 128, PGC_SUSET,
		0, NULL, NULL, NULL);
}

void
flake_settings_init(void)
{
	flake_is_preloaded = process_shared_preload_libraries_in_progress;
	DefineCustomEnumVariable("flake.engine", "Sets when queries run in the vectorized engine.",
							 NULL, &flake_engine, FLAKE_ENGINE_AUTO, engine_modes, PGC_USERSET,
							 GUC_EXPLAIN, NULL, NULL, NULL);
	DefineCustomIntVariable("flake.query_memory",
							"Sets the memory that a statement's operators use over all workers.",
							NULL, &flake_query_memory_kb, 1024 * 1024, 64, MAX_KILOBYTES,
							PGC_USERSET, GUC_UNIT_KB | GUC_EXPLAIN, NULL, NULL, NULL);
	DefineCustomIntVariable("flake.write_memory",
							"Sets the memory for a transaction's unwritten rows over all tables.",
							NULL, &flake_write_memory_kb, 96 * 1024, 256, MAX_KILOBYTES,
							PGC_USERSET, GUC_UNIT_KB, NULL, NULL, NULL);
	DefineCustomIntVariable("flake.partition_rows", "Sets the most rows in a new micro-partition.",
							NULL, &flake_partition_rows, FLAKE_PARTITION_ROWS, 1,
							FLAKE_PARTITION_ROWS, PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomIntVariable(
		"flake.inline_rows", "Sets the most rows of a write that is stored in the catalog.", NULL,
		&flake_inline_rows, 64, 0, FLAKE_BATCH_ROWS, PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomBoolVariable("flake.enable_io_uring",
							 "Enables reads through io_uring where the system allows them.", NULL,
							 &flake_enable_io_uring, true, PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomBoolVariable("flake.enable_avx2", "Enables AVX2 kernels where the CPU has AVX2.",
							 NULL, &enable_avx2, true, PGC_USERSET, 0, NULL, assign_avx2, NULL);
	DefineCustomIntVariable("flake.catalog_cache",
							"Sets the memory in which a connection keeps partitions' statistics.",
							NULL, &flake_catalog_cache_kb, 128 * 1024, 0, MAX_KILOBYTES,
							PGC_USERSET, GUC_UNIT_KB, NULL, NULL, NULL);
	DefineCustomIntVariable("flake.lookup_cache",
							"Sets the memory in which a connection keeps blocks for index lookups.",
							NULL, &flake_lookup_cache_kb, 256 * 1024, 0, MAX_KILOBYTES, PGC_USERSET,
							GUC_UNIT_KB, NULL, NULL, NULL);
	DefineCustomBoolVariable("flake.allow_unpublished_writes",
							 "Allows writes to published flake tables, which subscribers miss.",
							 NULL, &flake_allow_unpublished_writes, false, PGC_SUSET, 0, NULL, NULL,
							 NULL);
	DefineCustomStringVariable("flake.retention", "Sets how long tables keep their past.", NULL,
							   &retention_text, "1 day", PGC_SUSET, 0, check_retention,
							   assign_retention, NULL);
	define_anchor_settings();
	define_skew_settings();
	define_test_settings();
	MarkGUCPrefixReserved("flake");
}

void
flake_override_setting(const char *name, const char *value)
{
	if (GetConfigOption(name, true, false) != NULL)
		SetConfigOption(name, value, PGC_SUSET, PGC_S_OVERRIDE);
}
