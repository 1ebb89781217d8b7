/*
 * The anchors of the current transaction's statements, which ride on its commit record.
 */
#include "postgres.h"

#include "access/xact.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "src/anchor/anchor.h"
#include "src/anchor/counter.h"
#include "src/anchor/guard.h"
#include "src/anchor/held.h"
#include "src/anchor/instance.h"
#include "src/anchor/stats.h"
#include "src/base/array.h"
#include "src/base/compat.h"

typedef struct Anchor
{
	uint64 statement_id;
	bool is_owned;
	CommandId command;
	SubTransactionId subtransaction;
} Anchor;

/* Ordered by command, in TopTransactionContext. */
static Anchor *anchors;
static int64 anchor_count;
static int64 anchor_capacity;

static uint64 last_finished_statement;

/* The position of the first anchor whose command is not before "command". */
static int64
find_anchor(CommandId command)
{
	int64 low = 0;
	int64 high = anchor_count;

	while (low < high)
	{
		int64 middle = (low + high) / 2;

		if (anchors[middle].command < command)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

uint64
flake_anchor_acquire(CommandId command)
{
	int64 position = find_anchor(command);
	Anchor anchor = {
		.is_owned = true, .command = command, .subtransaction = GetCurrentSubTransactionId()};

	if (position < anchor_count && anchors[position].command == command)
		return anchors[position].statement_id;

	/* All that a detached statement does is one statement. */
	anchor.statement_id = flake_held_statement();
	if (anchor.statement_id == 0)
	{
		flake_instance_id();
		anchor.statement_id = flake_next_id();
		flake_anchor_count(FLAKE_ACQUISITIONS, 1);
	}
	anchors = flake_array_grow(TopTransactionContext, anchors, anchor_count, &anchor_capacity,
							   sizeof(Anchor));

	/* A statement's triggers may have written before it did. */
	memmove(&anchors[position + 1], &anchors[position], (anchor_count - position) * sizeof(Anchor));
	anchors[position] = anchor;
	anchor_count++;
	return anchor.statement_id;
}

void
flake_anchor_statements_since(CommandId command, uint64 *first, uint64 *last)
{
	int64 position = find_anchor(command);

	*first = position < anchor_count ? anchors[position].statement_id : 0;
	*last = position < anchor_count ? anchors[anchor_count - 1].statement_id : 0;
}

void
flake_anchor_check(void)
{
	for (int64 i = 0; i < anchor_count; i++)
	{
		if (!anchors[i].is_owned)
			flake_guard_reject_stranger(anchors[i].statement_id);
	}
	flake_held_check();
}

/* Commands and subtransactions are both numbered as they start, so the aborted ones come last. */
void
flake_anchor_abort_subtransaction(SubTransactionId subtransaction)
{
	while (anchor_count > 0 && anchors[anchor_count - 1].subtransaction >= subtransaction)
		anchor_count--;
}

static uint64
last_statement(void)
{
	return anchor_count > 0 ? anchors[anchor_count - 1].statement_id : last_finished_statement;
}

void
flake_anchor_end_transaction(bool aborted)
{
	if (!aborted)
		last_finished_statement = last_statement();
	anchors = NULL;
	anchor_count = 0;
	anchor_capacity = 0;
	flake_held_end_transaction(aborted);
}

FLAKE_SQL_FUNCTION(flake_last_statement_id);

Datum
flake_last_statement_id(PG_FUNCTION_ARGS)
{
	if (last_statement() == 0)
		PG_RETURN_NULL();
	flake_flush_ids();
	PG_RETURN_INT64(last_statement());
}

FLAKE_SQL_FUNCTION(flake_debug_disown_statement);

/* Gives up a statement of this transaction, so that the guard can be seen to work. */
Datum
flake_debug_disown_statement(PG_FUNCTION_ARGS)
{
	if (!superuser())
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("must be superuser to disown a statement")));
	for (int64 i = 0; i < anchor_count; i++)
	{
		if (anchors[i].statement_id == (uint64) PG_GETARG_INT64(0))
		{
			anchors[i].is_owned = false;
			PG_RETURN_VOID();
		}
	}
	ereport(ERROR, (errcode(ERRCODE_UNDEFINED_OBJECT),
					errmsg("statement " INT64_FORMAT " is not part of this transaction",
						   PG_GETARG_INT64(0))));
}
