/*
 * Arithmetic that could fail, made safe: it yields NULL for the rows that are at risk, and the
 * caller deals with those some other way.
 */
#ifndef FLAKE_GUARD_H
#define FLAKE_GUARD_H

#include "src/scan/rewrite/scope.h"

/* Guards what it can in an expression of the scope, and adds the conditions for that to "risks". */
extern Node *flake_guard(const FlakeScope *scope, Node *expr, List **risks);

/* If "node" is guarded arithmetic, its operands; otherwise NIL. */
extern List *flake_guarded_operands(Node *node);

#endif
