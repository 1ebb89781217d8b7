/*
 * The functions that an expression calls, including those that only its types name: input
 * functions and the checks of domains.
 */
#ifndef FLAKE_CALLS_H
#define FLAKE_CALLS_H

#include "nodes/nodeFuncs.h"

/* Does one of them meet the test, whose second argument is NULL? "node" may be a Query. */
extern bool flake_expression_calls(Node *node, check_function_callback test);

/* The same for reading a value of this type from text. */
extern bool flake_input_calls(Oid type, check_function_callback test);

#endif
