/*
 * The node for loading the rows of one of PostgreSQL's plans. Most such loads are small, so unless
 * many rows are expected it hands the first ones on by itself, and starts the engine only after
 * them.
 */
#ifndef FLAKE_LEAD_IN_H
#define FLAKE_LEAD_IN_H

#include "nodes/extensible.h"

/* For a flake node whose plan starts with a Load, and whose only row source is its outer plan. */
extern const CustomScanMethods flake_lead_in_methods;

#endif
