/*
 * Connecting a background worker as a user's role.
 */
#ifndef FLAKE_LOGIN_H
#define FLAKE_LOGIN_H

/*
 * The role becomes the authenticated one, so there is no other to go back to. It needs no LOGIN.
 * The worker exits if "is_superuser" is no longer right.
 */
extern void flake_log_in(Oid database_id, Oid role, bool is_superuser);

#endif
