/*
 * The counters of flake.anchor_stats.
 */
#include "postgres.h"

#include "fmgr.h"
#include "funcapi.h"
#include "port/atomics.h"
#include "utils/timestamp.h"

#include "src/anchor/stats.h"
#include "src/base/compat.h"
#include "src/base/shared.h"

typedef struct Counters
{
	pg_atomic_uint64 values[FLAKE_ANCHOR_COUNTERS];
} Counters;

static void
initialize(void *place)
{
	for (int counter = 0; counter < FLAKE_ANCHOR_COUNTERS; counter++)
		pg_atomic_init_u64(&((Counters *) place)->values[counter], 0);
}

static pg_atomic_uint64 *
locate(FlakeAnchorCounter counter)
{
	static Counters *counters;

	if (counters == NULL)
		counters = flake_shared_struct("flake anchor counters", sizeof(Counters), initialize);
	return &counters->values[counter];
}

void
flake_anchor_count(FlakeAnchorCounter counter, uint64 amount)
{
	pg_atomic_fetch_add_u64(locate(counter), (int64) amount);
}

FLAKE_SQL_FUNCTION(flake_anchor_counters);

Datum
flake_anchor_counters(PG_FUNCTION_ARGS)
{
	Datum values[FLAKE_ANCHOR_COUNTERS];
	bool nulls[FLAKE_ANCHOR_COUNTERS] = {0};

	for (int counter = 0; counter < FLAKE_ANCHOR_COUNTERS; counter++)
		values[counter] = UInt64GetDatum(pg_atomic_read_u64(locate(counter)));
	InitMaterializedSRF(fcinfo, 0);
	tuplestore_putvalues(((ReturnSetInfo *) fcinfo->resultinfo)->setResult,
						 ((ReturnSetInfo *) fcinfo->resultinfo)->setDesc, values, nulls);
	PG_RETURN_VOID();
}
