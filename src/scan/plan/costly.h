/*
 * Which expressions are costly enough for their rows to be worth moving to another process.
 */
#ifndef FLAKE_COSTLY_H
#define FLAKE_COSTLY_H

#include "src/scan/query.h"

/* The kind of edge that should lead to it; FLAKE_NO_EDGE if kernels do all its work. */
extern FlakeEdgeKind flake_edge_before(Node *expr);

/* Does the plan itself call a function that PostgreSQL does not bring? */
extern bool flake_calls_user_code(const FlakePlan *plan);

#endif
