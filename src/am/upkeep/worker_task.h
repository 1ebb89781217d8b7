/*
 * What an upkeep worker is told, and what it answers.
 */
#ifndef FLAKE_WORKER_TASK_H
#define FLAKE_WORKER_TASK_H

#include "postmaster/bgworker.h"
#include "storage/dsm.h"
#include "storage/proc.h"

#include "src/am/upkeep/rounds.h"

typedef struct Task
{
	Oid database_id;
	Oid relation_id;
	FlakePolicy policy;
	bool is_courteous;
	bool is_retry;
	bool is_clusterer;
	int pause_milliseconds;
	TransactionId awaited_xid; /* or invalid */
	bool leaves_space;		   /* a lock or a snapshot has kept it from giving all back */
	uint64 store_to_cluster;   /* for a clusterer to follow this worker; or 0 */

	/* Only if VACUUM started it. */
	PGPROC *leader;
	int leader_pid;
	int partition_rows;
	int64 retention;
	dsm_handle outcome;
} Task;

StaticAssertDecl(sizeof(Task) <= BGW_EXTRALEN, "a task must fit into bgw_extra");

typedef struct Outcome
{
	volatile bool is_called_off; /* by the leader */
	bool has_ended;				 /* by itself, and not by a signal */
	FlakeTally tally;
	int error_code; /* or 0 */
	char message[512];
} Outcome;

#endif
