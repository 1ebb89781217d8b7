/*
 * How long the records of background work are kept.
 */
#ifndef FLAKE_RETENTION_H
#define FLAKE_RETENTION_H

#include "datatype/timestamp.h"

/* A duty of the supervisor: deletes what has expired. */
extern TimestampTz flake_retention_purge(void);

#endif
