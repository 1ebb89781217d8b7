/*
 * Replacing the names in a step's SQL by the new ones.
 */
#ifndef FLAKE_REPOINT_H
#define FLAKE_REPOINT_H

#include "src/history/clone/renames.h"
#include "src/history/clone/step.h"

extern char *flake_repoint(const FlakeRenames *renames, const FlakeStep *step, const char *sql);

#endif
