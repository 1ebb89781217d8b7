/*
 * What the leader of a query puts into shared memory for its workers.
 */
#ifndef FLAKE_SHARED_H
#define FLAKE_SHARED_H

#include "executor/instrument.h"
#include "port/atomics.h"

#include "src/scan/operator/profile.h"

#define FLAKE_KEY_SHARED 1
#define FLAKE_KEY_QUERY 2
#define FLAKE_KEY_QUERY_TEXT 3
#define FLAKE_KEY_SCAN_LIST 4
#define FLAKE_KEY_MESH 5

/* Written by a worker before it exits. */
typedef struct FlakeWorkerReport
{
	FlakeCounters counters;
	BufferUsage buffers;
	WalUsage wal;
} FlakeWorkerReport;

typedef struct FlakeShared
{
	Oid table;
	Size memory; /* for each process */
	bool timed;
	bool workers_return_rows;	/* if not, the leader owns all groups */
	pg_atomic_uint32 processes; /* 0 until the leader knows how many workers it got */
	FlakeWorkerReport reports[FLEXIBLE_ARRAY_MEMBER];
} FlakeShared;

#endif
