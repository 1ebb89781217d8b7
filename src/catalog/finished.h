/*
 * A set of finished transactions, such as a snapshot sees. It holds top-level 64-bit ids, so it
 * stays right across wraparound and needs neither pg_subtrans nor pg_xact.
 */
#ifndef FLAKE_FINISHED_H
#define FLAKE_FINISHED_H

#include "utils/snapshot.h"

#include "src/base/array.h"

/* Every transaction below "end" that is not in "running". All zero is the empty set. */
typedef struct FlakeFinished
{
	uint64 end;
	int running_count;
	uint64 *running; /* ascending */
} FlakeFinished;

/* The state of all transactions at some time. */
typedef struct FlakeMoment
{
	const FlakeFinished *finished;
	uint64 completions; /* changes whenever one ends or prepares */
} FlakeMoment;

/* This transaction's top-level id, or 0 if it has none. */
extern uint64 flake_own_xid(void);

/* The 64-bit form of an id that is within 2^31 of the next one, as a snapshot's are. */
extern uint64 flake_widen_xid(TransactionId xid);

/* What an MVCC snapshot sees, without this transaction. Allocated in the current context. */
extern FlakeFinished flake_finished_from_snapshot(Snapshot snapshot);

/* The same, valid until the next call, and cheap enough to ask for each row. */
extern const FlakeFinished *flake_finished_for(Snapshot snapshot);

/* What a snapshot taken now would see. Works in parallel mode, and is valid until the next call. */
extern const FlakeFinished *flake_finished_now(void);
extern FlakeMoment flake_moment_now(void);

extern FlakeFinished flake_finished_copy(const FlakeFinished *set, MemoryContext context);
extern FlakeFinished flake_finished_union(const FlakeFinished *left, const FlakeFinished *right,
										  MemoryContext context);
extern void flake_finished_free(FlakeFinished *set);
extern bool flake_finished_contains(const FlakeFinished *set, uint64 xid);
extern uint64 flake_finished_first_missing(const FlakeFinished *set);

/* May be falsely false. */
extern bool flake_finished_includes(const FlakeFinished *set, const FlakeFinished *part);
extern bool flake_finished_equal(const FlakeFinished *left, const FlakeFinished *right);

#endif
