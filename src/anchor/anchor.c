/*
 * The anchors of the current transaction's statements, and the guard that checks them.
 */
#include "postgres.h"

#include "access/xact.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "src/anchor/anchor.h"
#include "src/anchor/counter.h"
#include "src/base/array.h"
#include "src/base/compat.h"
#include "src/base/settings.h"
#include "src/base/tables.h"

#define NO_INSTANCE 0

typedef struct Anchor
{
	uint64 statement_id;
	uint64 owner;
	CommandId command;
	SubTransactionId subtransaction;
} Anchor;

/* Ordered by command, in TopTransactionContext. Those that name this instance are its owned set. */
static Anchor *anchors;
static int64 anchor_count;
static int64 anchor_capacity;

static uint64 instance_id = NO_INSTANCE;
static Oid instance_counter;
static uint64 last_finished_statement;

uint64
flake_instance_id(void)
{
	Oid counter = flake_own_relation_id("id_counter");

	/* An extension that is created anew counts from the start. */
	if (instance_counter != counter)
	{
		instance_id = flake_next_id();
		instance_counter = counter;
		for (int64 i = 0; i < anchor_count; i++)
			if (anchors[i].owner != NO_INSTANCE)
				anchors[i].owner = instance_id;
	}
	return instance_id;
}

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
	Anchor anchor = {.command = command, .subtransaction = GetCurrentSubTransactionId()};

	if (position < anchor_count && anchors[position].command == command)
		return anchors[position].statement_id;

	anchor.owner = flake_instance_id();
	anchor.statement_id = flake_next_id();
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
	if (flake_anchor_guard == FLAKE_GUARD_OFF)
		return;
	for (int64 i = 0; i < anchor_count; i++)
	{
		if (anchors[i].owner == instance_id)
			continue;
		ereport(flake_anchor_guard == FLAKE_GUARD_ENFORCE ? ERROR : WARNING,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("this connection does not own a statement that it is about to commit"),
				 errdetail("Instance " UINT64_FORMAT
						   " does not hold the anchor of statement " UINT64_FORMAT ".",
						   instance_id, anchors[i].statement_id),
				 flake_anchor_guard == FLAKE_GUARD_ENFORCE
					 ? errhint("The transaction is rolled back. Only the owner may finish it.")
					 : errhint("It commits anyway, because flake.anchor_guard is dry_run.")));
	}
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
			anchors[i].owner = NO_INSTANCE;
			PG_RETURN_VOID();
		}
	}
	ereport(ERROR, (errcode(ERRCODE_UNDEFINED_OBJECT),
					errmsg("statement " INT64_FORMAT " is not part of this transaction",
						   PG_GETARG_INT64(0))));
}
