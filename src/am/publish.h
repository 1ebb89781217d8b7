/*
 * The end of a transaction: its rows become catalog rows.
 */
#ifndef FLAKE_PUBLISH_H
#define FLAKE_PUBLISH_H

#include "utils/relcache.h"

/* The steps of pre-commit, in order. */
extern void flake_publish_write_buffers(void);
extern void flake_publish_records(void);

/* Raises an error if those steps have run, since rows inserted now would be lost. */
extern void flake_check_not_yet_published(Relation relation);
extern bool flake_is_published(void);

extern void flake_publish_end_transaction(void);

#endif
