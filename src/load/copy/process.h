/*
 * What the leader and its workers have in common: each works through runs from the ring.
 */
#ifndef FLAKE_COPY_PROCESS_H
#define FLAKE_COPY_PROCESS_H

#include "executor/instrument.h"
#include "storage/dsm.h"

#include "src/load/copy/ring.h"
#include "src/skew/log.h"

/* A COPY has one edge, from its input to the table. */
#define FLAKE_COPY_EDGE 0

typedef enum FlakeCopyKey
{
	FLAKE_COPY_KEY_SHARED,
	FLAKE_COPY_KEY_STATEMENT, /* a list as text: see FlakeCopyPart */
	FLAKE_COPY_KEY_QUERY_TEXT,
	FLAKE_COPY_KEYS
} FlakeCopyKey;

typedef enum FlakeCopyPart
{
	FLAKE_COPY_COLUMNS,
	FLAKE_COPY_OPTIONS,
	FLAKE_COPY_RANGE_TABLE,
	FLAKE_COPY_PRIVILEGES /* they decide which values an error may show */
} FlakeCopyPart;

#define FLAKE_PARCEL_QUEUE_BYTES (64 * 1024)

typedef struct FlakeCopyWorker
{
	FlakeSkewLog log;
	BufferUsage buffers;
	WalUsage wal;
	bool is_done; /* set before it leaves its queue */
	union
	{
		char bytes[FLAKE_PARCEL_QUEUE_BYTES];
		int64 alignment;
	} queue;
} FlakeCopyWorker;

typedef struct FlakeCopyShared
{
	Oid relation_id;
	EolType line_end;
	dsm_handle ring;
	FlakeCopyWorker workers[FLEXIBLE_ARRAY_MEMBER];
} FlakeCopyShared;

typedef struct FlakeCopyProcess
{
	FlakeCopyRing *ring;
	int number;
	FlakeSkewLog *log;
	FlakeWriter *writer;
	FlakeParser *parser;
	uint64 run; /* or FLAKE_NO_RUN */
	uint64 run_records;
	ErrorData *error; /* of a record in its run; it takes no further step then */
} FlakeCopyProcess;

extern FlakeCopyProcess flake_copy_process_begin(CopyFromState state, FlakeCopyRing *ring,
												 int number, FlakeSkewLog *log,
												 FlakeWriter *writer);
extern void flake_copy_process_end(FlakeCopyProcess *process);

/* Loads a piece or finishes a run, and then returns FLAKE_TURN_PIECE. */
extern FlakeTurn flake_copy_process_step(FlakeCopyProcess *process);

/* Until something has changed in the ring or a queue. */
extern void flake_copy_process_wait(FlakeCopyProcess *process);

#endif
