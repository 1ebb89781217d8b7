/*
 * A table as it was. All of this reads the catalog by one flake_own_snapshot(). The pages stay
 * while the statement's own snapshot lasts, or the locks on their homes.
 */
#ifndef FLAKE_PAST_H
#define FLAKE_PAST_H

#include "src/catalog/checkpoints.h"
#include "src/catalog/commits.h"
#include "src/catalog/history.h"

/* The transactions in "seen", or if that is NULL those with stamps up to "stamp". */
typedef struct FlakeInstant
{
	TimestampTz stamp;
	const FlakeFinished *seen;
} FlakeInstant;

static inline bool
flake_instant_includes(FlakeInstant instant, uint64 xid, TimestampTz stamp)
{
	return instant.seen != NULL ? flake_finished_contains(instant.seen, xid)
								: stamp <= instant.stamp;
}

/* A store at an instant: a checkpoint and some commits after it. In the current memory context. */
typedef struct FlakePast
{
	uint64 store_id;  /* or 0 for a table without one */
	FlakeListed base; /* all zero if there is no checkpoint */
	FlakeFinished covered;
	uint64 *xids; /* of the commits, ascending */
	int64 xid_count;
	List *unpurged; /* of FlakeCommit: the checkpoints up to "base" that are current */

	/* The store's last checkpoint that was purged, which may have changed where partitions are. */
	uint64 purged_xid;

	/* Later stamps that are before this one have the same past, among the commits that were seen.
	 */
	TimestampTz next_stamp;
} FlakePast;

/* The index of the era that an instant is in: 0 before the history, "count" if it has not ended. */
extern int64 flake_era_at(const FlakeHistory *history, FlakeInstant instant);

/* The store of that era, or 0. */
extern uint64 flake_store_of_era(Snapshot snapshot, Oid relation_id, const FlakeHistory *history,
								 int64 era);

/* False if the store no longer has the instant. */
extern bool flake_find_past(Snapshot snapshot, uint64 store_id, FlakeInstant instant,
							const char *table_name, FlakePast *past);

/* The stamp of the store's last checkpoint that nothing is kept before, or DT_NOBEGIN. */
extern TimestampTz flake_store_floor(Snapshot snapshot, uint64 store_id);

/* Valid until the current memory context is reset or deleted. The last few are cached. */
extern FlakeManifest *flake_past_manifest(Snapshot snapshot, const FlakePast *past,
										  const char *table_name);

/* What the catalog is like for a connection: the same for as long as all of this is. */
typedef struct FlakeCatalogVersion
{
	uint64 completions;
	uint64 own_xid;
	CommandId command;
} FlakeCatalogVersion;

/* The times at which a table has one past, by a snapshot that was taken after "version". */
typedef struct FlakeLookup
{
	Oid relation_id;
	FlakeCatalogVersion version;
	TimestampTz first;
	TimestampTz end;
} FlakeLookup;

extern FlakeCatalogVersion flake_catalog_version(void);

/* Notes how the past that flake_past_manifest() has just given was found, if it has a store. */
extern void flake_remember_lookup(const FlakePast *past, FlakeLookup lookup);

/* What that lookup gave, without reading the catalog; or NULL. Valid as long as the other. */
extern FlakeManifest *flake_recall_past(Oid relation_id, FlakeCatalogVersion version,
										TimestampTz time);

/* A past's manifest without the cache, and with only the partitions around normalized ranges. */
extern FlakeManifest *flake_past_manifest_around(Snapshot snapshot, const FlakePast *past,
												 const FlakeRange *ranges, int64 range_count,
												 const char *table_name);

/* The stamps of the first and the last commit of a statement. False if none is known. */
extern bool flake_find_statement(uint64 statement_id, TimestampTz *first, TimestampTz *last);

#endif
