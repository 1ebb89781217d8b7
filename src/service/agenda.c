/*
 * While a snapshot lasts, such as that of a query which waits for many statements, a listing steps
 * over all anchors that have been released since. So one listing serves for many rounds.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "src/base/clock.h"
#include "src/service/agenda.h"

#define READ_AHEAD 500
#define VALID_MS 500

/* The statements of the last listing, or 0 for those that have lost their anchor. */
static uint64 *known;
static int known_count;
static uint64 valid_until;

static void
remember(const List *anchors)
{
	uint64 *ids = MemoryContextAlloc(TopMemoryContext, sizeof(uint64) * list_length(anchors));
	ListCell *cell;

	if (known != NULL)
		pfree(known);
	known = ids;
	known_count = 0;
	foreach(cell, anchors)
		known[known_count++] = ((const FlakeHeld *) lfirst(cell))->statement_id;
	valid_until = flake_now() + VALID_MS * FLAKE_MILLISECOND;
}

/* NIL unless there is still a queue among them. */
static List *
read_again(TimestampTz now, int most)
{
	List *watched = NIL;
	List *due = NIL;

	for (int index = 0; index < known_count && list_length(due) <= most; index++)
	{
		FlakeHeld *anchor;

		if (known[index] == 0)
			continue;
		anchor = palloc(sizeof(FlakeHeld));
		if (!flake_held_peek(known[index], anchor))
			known[index] = 0;
		else if (anchor->due_at == FLAKE_WATCHED)
			watched = lappend(watched, anchor);
		else if (anchor->due_at <= now)
			due = lappend(due, anchor);
	}
	return list_length(due) > most ? list_concat(watched, due) : NIL;
}

List *
flake_agenda(TimestampTz now, int most, TimestampTz *next)
{
	uint64 moment = flake_now();
	List *anchors = moment < valid_until ? read_again(now, most) : NIL;

	if (anchors != NIL)
	{
		*next = now + (int64) ((valid_until - moment) / FLAKE_MICROSECOND);
		return anchors;
	}
	anchors = flake_held_list(now, most + READ_AHEAD, next);
	remember(anchors);
	return anchors;
}
