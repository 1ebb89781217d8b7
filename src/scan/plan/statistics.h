/*
 * Gives the planner column statistics that are current after every load, with no ANALYZE.
 */
#ifndef FLAKE_STATISTICS_H
#define FLAKE_STATISTICS_H

extern void flake_statistics_init(void);

#endif
