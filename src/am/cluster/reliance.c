/*
 * Shared counters, found by a hash of the database and the table. A lock would make these
 * transactions wait for the worker, and the wait would not save them.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "nodes/parsenodes.h"
#include "port/atomics.h"
#include "tcop/pquery.h"

#include "src/am/cluster/reliance.h"
#include "src/base/shared.h"

#define COUNTERS 512

/* A snapshot is of all tables, also those that the transaction has not used yet. */
#define ALL_TABLES InvalidOid

static bool is_counted[COUNTERS];
static bool is_counted_anywhere;

static void
initialize_counters(void *place)
{
	for (int i = 0; i < COUNTERS; i++)
		pg_atomic_init_u32((pg_atomic_uint32 *) place + i, 0);
}

static pg_atomic_uint32 *
counters(void)
{
	static pg_atomic_uint32 *shared = NULL;

	if (shared == NULL)
		shared = flake_shared_struct("flake reliance", COUNTERS * sizeof(pg_atomic_uint32),
									 initialize_counters);
	return shared;
}

static uint32
place_of(Oid relation_id)
{
	return murmurhash32(murmurhash32(MyDatabaseId) ^ relation_id) % COUNTERS;
}

static void
rely_on(Oid relation_id)
{
	uint32 place = place_of(relation_id);

	if (is_counted[place])
		return;
	pg_atomic_fetch_add_u32(&counters()[place], 1);
	is_counted[place] = is_counted_anywhere = true;
}

/* No query that a cursor calls counts, since its portal is active by then. */
static bool
is_opening_cursor(void)
{
	return ActivePortal != NULL && ActivePortal->name[0] != '\0' &&
		   ActivePortal->status == PORTAL_DEFINED;
}

void
flake_note_reliance(const PlannedStmt *statement)
{
	ListCell *cell;

	if ((XactReadOnly && !IsolationIsSerializable()) || IsParallelWorker())
		return;
	if (IsolationUsesXactSnapshot())
		rely_on(ALL_TABLES);
	else if (is_opening_cursor())
		foreach(cell, statement->rtable)
			if (lfirst_node(RangeTblEntry, cell)->rtekind == RTE_RELATION)
				rely_on(lfirst_node(RangeTblEntry, cell)->relid);
}

void
flake_reliance_end_transaction(void)
{
	for (int i = 0; is_counted_anywhere && i < COUNTERS; i++)
		if (is_counted[i])
		{
			pg_atomic_fetch_sub_u32(&counters()[i], 1);
			is_counted[i] = false;
		}
	is_counted_anywhere = false;
}

bool
flake_is_relied_on(Oid relation_id)
{
	pg_memory_barrier();
	return pg_atomic_read_u32(&counters()[place_of(ALL_TABLES)]) > 0 ||
		   pg_atomic_read_u32(&counters()[place_of(relation_id)]) > 0;
}
