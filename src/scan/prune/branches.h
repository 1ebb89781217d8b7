/*
 * The order of an Append's inputs under a Top-N.
 */
#ifndef FLAKE_BRANCHES_H
#define FLAKE_BRANCHES_H

#include "src/scan/prune/site.h"
#include "src/scan/query.h"

/*
 * The plans, with the scans that promise most for this bound ahead of the other scans. That goes by
 * the tables as they are now, so a cached plan may come to read more.
 */
extern List *flake_order_branches(List *plans, const FlakeSite *bound);

#endif
