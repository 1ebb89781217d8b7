/*
 * The flake.* settings. docs/reference.md describes each.
 */
#ifndef FLAKE_SETTINGS_H
#define FLAKE_SETTINGS_H

typedef enum FlakeEngineMode
{
	FLAKE_ENGINE_OFF,
	FLAKE_ENGINE_AUTO,
	FLAKE_ENGINE_FORCE,
	FLAKE_ENGINE_REQUIRE
} FlakeEngineMode;

typedef enum FlakeAnchorSwitch
{
	FLAKE_SWITCH_OFF,
	FLAKE_SWITCH_DRY_RUN,
	FLAKE_SWITCH_ENFORCE
} FlakeAnchorSwitch;

typedef enum FlakeSkewHandling
{
	FLAKE_SKEW_OFF,
	FLAKE_SKEW_AUTO,
	FLAKE_SKEW_FORCE
} FlakeSkewHandling;

typedef enum FlakeSkewModel
{
	FLAKE_MODEL_IDLE_TIME,
	FLAKE_MODEL_ROW_PERCENTAGE
} FlakeSkewModel;

extern int flake_engine;
extern int flake_skew_handling;
extern int flake_skew_model;
extern int flake_anchor_guard;
extern int flake_anchor_transfer;
extern int flake_anchor_recovery;
extern int flake_heartbeat_timeout_ms;
extern int flake_detached_workers; /* -1 for half of max_worker_processes */
extern int64 flake_retention;	   /* in microseconds */
extern int flake_catalog_cache_kb;
extern int flake_lookup_cache_kb;
extern int flake_query_memory_kb;
extern int flake_write_memory_kb;
extern int flake_partition_rows;
extern int flake_inline_rows;
extern int flake_batch_rows;   /* the most rows that a stage yields at a time; lowered for tests */
extern uint64 flake_hash_mask; /* for the hashes of keys; 0 for tests, so that all collide */
extern bool flake_enable_io_uring;
extern bool flake_allow_unpublished_writes;

extern bool flake_is_preloaded;

extern void flake_settings_init(void);

/* For a background worker, whatever its database has set. One that this version lacks is ignored.
 */
extern void flake_override_setting(const char *name, const char *value);

#endif
