/*
 * flake.at() in FROM becomes a scan of the table, right after parsing.
 */
#ifndef FLAKE_AT_H
#define FLAKE_AT_H

extern void flake_at_init(void);

#endif
