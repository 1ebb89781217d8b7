/*
 * Intervals as microseconds. A day has 24 hours and a month 30 days.
 */
#ifndef FLAKE_DURATION_H
#define FLAKE_DURATION_H

#include "datatype/timestamp.h"

#define FLAKE_MOST_RETENTION_DAYS 90

/* False if it does not fit. */
extern bool flake_interval_duration(const Interval *interval, int64 *duration);

/* These raise no error and need no transaction, so a setting's check may call them. */
extern bool flake_parse_duration(const char *text, int64 *duration);

/* A bare number counts days. False also if it is out of range. */
extern bool flake_parse_retention(const char *text, int64 *retention);

#endif
