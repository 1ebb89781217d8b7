/*
 * Making dropped tables anew, with their rows and their history.
 */
#ifndef FLAKE_REVIVE_H
#define FLAKE_REVIVE_H

#include "src/history/clone/rebuild.h"

typedef struct FlakeRevival
{
	FlakeRebuild rebuild;
	List *members; /* of FlakeDropped */
} FlakeRevival;

/* Adds a locked table, given as flake_dropped_members() returns it, to come back as "target". */
extern void flake_revive_table(FlakeRevival *revival, List *members, FlakeName target);

/* Adds the steps of a table's or a schema's definition, to run as "role" unless that is invalid. */
extern void flake_revive_definition(FlakeRevival *revival, void *definition, Oid role);

/* Makes all that was added, and warns of what it leaves out. */
extern void flake_revive(FlakeRevival *revival);

extern void flake_check_role_exists(Oid role, const char *object);

#endif
