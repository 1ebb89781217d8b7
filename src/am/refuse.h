/*
 * The guard against writes that a publication would miss.
 */
#ifndef FLAKE_REFUSE_H
#define FLAKE_REFUSE_H

#include "nodes/nodes.h"
#include "utils/relcache.h"

/*
 * Refuses a CMD_INSERT, CMD_UPDATE or CMD_DELETE that a publication should pass on, unless
 * flake.allow_unpublished_writes is on. The answer comes from the relation's cache entry.
 */
extern void flake_refuse_if_replicated(Relation relation, CmdType operation);

/* Would that refuse it? */
extern bool flake_is_replicated(Relation relation, CmdType operation);

#endif
