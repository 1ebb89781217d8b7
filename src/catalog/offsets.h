/*
 * Streams' offsets, and the tables that each stream has read up to its offset.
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

/* By a flake_own_snapshot(), into the current memory context. False if there is none. */
extern bool flake_read_offset(Snapshot snapshot, Oid stream_id, FlakeOffset *offset);
extern List *flake_tables_of_stream(Snapshot snapshot, Oid stream_id);
extern List *flake_streams_of_table(Snapshot snapshot, Oid table_id);

/* These need a lock that keeps other writers of the stream out. */
extern void flake_write_offset(const FlakeOffset *offset, List *table_ids);
extern void flake_remove_offset(Oid stream_id);

/* The table's exclusive lock will do for this one. */
extern void flake_remove_stream_table(Oid stream_id, Oid table_id);

#endif
