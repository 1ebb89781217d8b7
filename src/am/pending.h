/*
 * What the current transaction has changed and not yet published, for each store.
 */
#ifndef FLAKE_PENDING_H
#define FLAKE_PENDING_H

#include "executor/tuptable.h"
#include "lib/ilist.h"

#include "src/catalog/finished.h"
#include "src/catalog/rowlog.h"
#include "src/catalog/state.h"

/* What one command did in one go. Its rows end where the next span's begin. */
typedef struct FlakeSpan
{
	uint64 first_row; /* no row of an earlier span is as great */
	uint64 statement_id;
	CommandId command;
	SubTransactionId subtransaction;
	uint8 operations; /* a bit for each CmdType that has made its checks and claims */
} FlakeSpan;

/* Rows that are still in memory. Their numbers have gaps only where rows were rolled back. */
typedef struct FlakeBuffer
{
	MemoryContext context;
	FlakeBuilder *builder;
	FlakeRowSet numbers;
	Oid *type_ids; /* of the attributes; InvalidOid for a dropped one */
	int attribute_count;
	bool frozen;
	Size memory; /* as counted in flake_buffered_bytes */

	/* The inline form of its first rows, made when a scan or the commit asks for it. */
	FlakeInlineRow *inlined;
	int64 inlined_count;
	int64 inlined_capacity;
} FlakeBuffer;

/* A manifest with the transaction's changes, and what it was made for. */
typedef struct FlakeView
{
	FlakeManifest *manifest; /* or NULL */
	CommandId command;
	FlakeFinished seen;
} FlakeView;

/* All of its arrays ascend in row number and in time, so a rollback takes their ends. */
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
	uint64 rows_end;		/* just past the last row that was inserted */

	/*
	 * Rollbacks have left the first visible_rows of each one's rows. Only one that is shared with
	 * another table may have "hidden" set, and then is as in a manifest: no rollback splits it.
	 */
	FlakePartition *written;
	int64 written_count;
	int64 written_capacity;

	FlakeInlineRow *inlined;
	int64 inlined_count;
	int64 inlined_capacity;

	FlakeBuffer *buffer; /* or NULL */

	FlakeRowLog deletions;	/* tagged with the index of their span */
	bool moves_rows;		/* some of them live on, here or in another partition of a table */
	FlakeRowLog successors; /* updated rows, tagged with their new numbers */

	/* The old and the new numbers of reclustered rows, tagged like the deletions. */
	FlakeRowLog reclustered;

	/* What a rewrite has carried over from the old store, tagged with its transaction. */
	FlakeRowLog inherited_births;
	FlakeRowLog inherited_deletions;

	/* The row numbers that are reserved, and the file that granted them. */
	FlakeRange reserved;
	uint32 last_reservation;
	Oid reserved_file;

	FlakeView view;
	FlakeManifest *planning; /* or NULL */

	/* Reads the old keys of the rows that one command updates; or NULL. */
	TupleTableSlot *old_row;
	Relation old_row_relation;
	CommandId old_row_command;
} FlakePending;

/* All stores that the transaction has changed, and the memory of their buffers. */
extern dlist_head flake_pending_stores;
extern Size flake_buffered_bytes;

/* Holds all of this, until the transaction ends. */
extern MemoryContext flake_pending_context(void);

extern FlakePending *flake_pending_find(uint64 store_id);
extern FlakePending *flake_pending_enter(uint64 store_id);
extern void flake_pending_add_span(FlakePending *pending, FlakeSpan span);
extern bool flake_pending_any_rows(void);

/* Call after any change that a manifest would show. */
static inline void
flake_pending_changed(FlakePending *pending)
{
	if (unlikely(pending->view.manifest != NULL))
		flake_manifest_release(&pending->view.manifest);
}

extern void flake_pending_count_buffer(FlakeBuffer *buffer);
extern void flake_pending_free_buffer(FlakePending *pending);

/* Gives every buffered row its inline form. */
extern void flake_buffer_inline(FlakeBuffer *buffer);

/* The index of the span that inserted a row. */
extern int64 flake_pending_span_of(const FlakePending *pending, uint64 row_number);

/* Finds a row that the transaction has inserted, and perhaps deleted, but not rolled back. */
extern bool flake_pending_find_row(const FlakePending *pending, uint64 number, FlakeRow *row,
								   FlakeLife *life);

/* The command that deleted a row, or InvalidCommandId. */
extern CommandId flake_pending_deleter(const FlakePending *pending, uint64 row_number);

/* Removes the inserted rows from "cut" on. Cannot fail. */
extern void flake_pending_remove_rows(FlakePending *pending, uint64 cut);

extern void flake_pending_abort_subtransaction(SubTransactionId subtransaction);
extern void flake_pending_end_transaction(void);

#endif
