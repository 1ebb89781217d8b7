/*
 * The stage that finishes INTERSECT and EXCEPT.
 */
#ifndef FLAKE_SET_OP_H
#define FLAKE_SET_OP_H

#include "src/scan/query.h"

/*
 * The last two targets of "groups" count a row's copies on the left and on the right. The result
 * has the same targets, and each row as often as the operation returns it.
 */
extern FlakePlan *flake_plan_set_op(FlakePlan *groups, SetOpCmd command, double rows);

#endif
