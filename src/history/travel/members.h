/*
 * The tables whose rows a query of one table would read: itself, its partitions and its children.
 */
#ifndef FLAKE_TRAVEL_MEMBERS_H
#define FLAKE_TRAVEL_MEMBERS_H

#include "nodes/pg_list.h"
#include "storage/lockdefs.h"

/* An error if there is no such relation. It is not locked, so that privileges can come first. */
extern char flake_named_relation_kind(Oid relation_id);

/* Locks and opens them, in the order of their OIDs. One without a history is an error. */
extern List *flake_open_members(Oid relation_id, LOCKMODE lock);
extern void flake_close_members(List *members);

#endif
