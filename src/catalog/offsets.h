/*
 * Streams' offsets, and the tables that each stream follows.
 */
#ifndef FLAKE_OFFSETS_H
#define FLAKE_OFFSETS_H

#include "nodes/pg_list.h"

#include "src/catalog/past.h"

typedef struct FlakeOffset
{
	Oid stream_id;
	Oid source_id;
	bool is_append_only;
	bool is_initial; /* the rows at the instant are still to be consumed */
	uint64 moved_by; /* the transaction that wrote it, after all that it includes */

	/* With a set of transactions, the stamp says when that was taken. */
	FlakeInstant instant;
} FlakeOffset;

/* One of a stream's tables. A partition or a child may have joined it after the offset. */
typedef struct FlakeMembership
{
	Oid stream_id;
	Oid table_id;
	uint64 joined_by;	   /* or 0 */
	TimestampTz joined_at; /* a stamp, taken while no other transaction could change the table */
} FlakeMembership;

/* To a stream, a table that has joined begins with the rows that it had then. */
static inline FlakeOffset
flake_member_offset(FlakeOffset offset, const FlakeMembership *membership)
{
	if (membership->joined_by != 0)
	{
		offset.instant = (FlakeInstant){membership->joined_at};
		offset.is_initial = true;
	}
	return offset;
}

/* By a flake_own_snapshot(), into the current memory context. False if there is none. */
extern bool flake_read_offset(Snapshot snapshot, Oid stream_id, FlakeOffset *offset);

/* Lists of FlakeMembership. */
extern List *flake_tables_of_stream(Snapshot snapshot, Oid stream_id);
extern List *flake_streams_of_table(Snapshot snapshot, Oid table_id);

/* NULL if such a list lacks the table. */
extern const FlakeMembership *flake_find_membership(List *memberships, Oid table_id);

/* These need a lock that keeps other writers of the stream out. The second removes its tables too.
 */
extern void flake_write_offset(const FlakeOffset *offset);
extern void flake_remove_offset(Oid stream_id);

/* The table's exclusive lock will do for these. */
extern void flake_add_membership(FlakeMembership membership);
extern void flake_remove_membership(Oid stream_id, Oid table_id);

#endif
