/*
 * Whether a stream can be read from its offset, and whether there is anything to read.
 */
#ifndef FLAKE_STREAM_STATUS_H
#define FLAKE_STREAM_STATUS_H

#include "src/catalog/offsets.h"
#include "src/history/stream/definition.h"
#include "src/history/stream/source.h"

typedef struct FlakeStreamStatus
{
	bool has_offset;
	FlakeOffset offset;
	List *members;		  /* of FlakeMembership, for the tables that the source has */
	List *departed;		  /* OIDs of those that it no longer has */
	const char *problem;  /* a sentence on why it is stale, or NULL */
	TimestampTz deadline; /* when it goes stale, or DT_NOEND */
	uint64 rows;		  /* roughly, but 0 only if there are none */
	uint64 deleted_rows;  /* among those */
} FlakeStreamStatus;

/* By a flake_own_snapshot() taken after the source was examined. Stops counting at "most_rows". */
extern FlakeStreamStatus flake_stream_status(Snapshot snapshot, const FlakeStream *stream,
											 const FlakeStreamSource *source, uint64 most_rows);

/* The same by a new snapshot. */
extern FlakeStreamStatus flake_current_stream_status(const FlakeStream *stream, uint64 most_rows);

extern void flake_report_stale(Oid stream_id, const char *problem) __attribute__((noreturn));

/* Can the table leave the source without a change that the stream would have to show? */
extern bool flake_table_may_leave(Snapshot snapshot, FlakeOffset offset,
								  const FlakeMembership *membership, Relation relation);

#endif
