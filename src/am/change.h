/*
 * Deleting a row without a statement.
 */
#ifndef FLAKE_CHANGE_H
#define FLAKE_CHANGE_H

#include "src/am/pending.h"

/* Adds it to the open span. The caller holds the write lock, and knows that the row is there. */
extern void flake_note_deletion(FlakePending *pending, Relation relation, ItemPointer tid);

#endif
