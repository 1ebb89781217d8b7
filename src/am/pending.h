/*
 * What the current transaction has inserted and not yet published, for each store.
 */
#ifndef FLAKE_PENDING_H
#define FLAKE_PENDING_H

#include "lib/ilist.h"

#include "src/catalog/manifest.h"

/* The rows that one command inserted in one go. They end where the next span begins. */
typedef struct FlakeSpan
{
	uint64 first_row;
	uint64 statement_id;
	CommandId command;
	SubTransactionId subtransaction;
} FlakeSpan;

/* A partition in the store. Rollbacks have left the first partition.visible_rows of its rows. */
typedef struct FlakeWritten
{
	FlakePartition partition; /* "hidden" is not set */
	const char *header;
} FlakeWritten;

/* Rows that are still in memory. */
typedef struct FlakeBuffer
{
	MemoryContext context;
	FlakeBuilder *builder;
	Oid *type_ids; /* of the attributes; InvalidOid for a dropped one */
	int attribute_count;
	uint64 first_row;
	uint64 xid;
	Size memory; /* as counted in flake_buffered_bytes */
} FlakeBuffer;

/* Spans, partitions and the buffer all ascend in row number and in time. */
typedef struct FlakePending
{
	uint64 store_id; /* the hash key */
	Oid relation_id; /* has the store while there is a buffer */
	Oid owner_id;	 /* will have it at commit: a rewrite fills a transient relation */
	bool is_new;	 /* was empty, so no other process has anything cached about it */
	dlist_node link;

	FlakeSpan *spans;
	int64 span_count;
	int64 span_capacity;
	CommandId last_command; /* no span has a later one */

	FlakeWritten *written;
	int64 written_count;
	int64 written_capacity;

	FlakeBuffer *buffer; /* or NULL */

	/* The row numbers that are reserved, and the file that granted them. */
	uint64 next_row;
	uint64 end_row;
	uint32 last_reservation;
	Oid reserved_file;

	/* The last manifest that was made, or NULL, and the command that it was made for. */
	FlakeManifest *view;
	CommandId view_command;
} FlakePending;

/* All stores that the transaction has inserted into, and the memory of their buffers. */
extern dlist_head flake_pending_stores;
extern Size flake_buffered_bytes;

/* Holds all of this, until the transaction ends. */
extern MemoryContext flake_pending_context(void);

extern FlakePending *flake_pending_find(uint64 store_id);
extern FlakePending *flake_pending_enter(uint64 store_id);
extern void flake_pending_add_span(FlakePending *pending, FlakeSpan span);
extern bool flake_pending_any_rows(void);

extern void flake_pending_count_buffer(FlakeBuffer *buffer);
extern void flake_pending_free_buffer(FlakePending *pending);

/* A command sees the rows of earlier commands. InvalidCommandId sees all. */
extern bool flake_pending_sees_buffer(const FlakePending *pending, CommandId command);
extern bool flake_pending_sees_row(const FlakePending *pending, uint64 row_number,
								   CommandId command);

/* The written partition that holds a row which no rollback has removed, or NULL. */
extern const FlakePartition *flake_pending_find_row(const FlakePending *pending, uint64 row_number);

/* A written partition as "command" sees it. It may have no visible row. Allocates "hidden". */
extern FlakePartition flake_pending_partition(const FlakePending *pending, int64 index,
											  CommandId command);

/* "committed" plus the written rows that "command" sees. Valid until the next call. */
extern FlakeManifest *flake_pending_manifest(FlakePending *pending, FlakeManifest *committed,
											 CommandId command);

extern void flake_pending_abort_subtransaction(SubTransactionId subtransaction);
extern void flake_pending_end_transaction(void);

#endif
