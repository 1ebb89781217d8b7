/*
 * The keys are in the server's main shared memory, since a dynamic segment may be a file.
 */
#include "postgres.h"

#include "catalog/pg_am_d.h"
#include "storage/lock.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"
#include "storage/spin.h"

#include "src/base/define_setting.h"
#include "src/base/random.h"
#include "src/store/crypt/command.h"
#include "src/store/crypt/root.h"

/* Databases may have commands of their own. */
#define KEPT_KEYS 32

#define LOCK_KIND 0x6b

typedef struct Root
{
	uint64 command; /* a fingerprint of the one that printed it */
	uint64 id;		/* or 0 */
	FlakeKey key;
} Root;

typedef struct Shared
{
	slock_t lock;
	FlakeKey transient;
	uint32 next; /* the oldest */
	Root roots[KEPT_KEYS];
} Shared;

static char *root_command;
static int timeout_ms = 30000;
static void (*command_changed)(void);

static Shared *
shared_keys(void)
{
	static Shared *shared;
	FlakeKey transient;
	bool found;

	if (shared != NULL)
		return shared;
	flake_random_bytes(&transient, sizeof(transient));
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	shared = ShmemInitStruct("flake keys", sizeof(Shared), &found);
	if (!found)
	{
		*shared = (Shared){.transient = transient};
		SpinLockInit(&shared->lock);
	}
	LWLockRelease(AddinShmemInitLock);
	flake_wipe_key(&transient);
	return shared;
}

void
flake_transient_key(FlakeKey *key)
{
	*key = shared_keys()->transient;
}

static uint64
fingerprint(const FlakeKey *key, const char *text)
{
	FlakeKey digest;
	uint64 id;

	flake_derive_key(key, text, strlen(text), &digest);
	memcpy(&id, digest.bytes, sizeof(id));
	return (id & PG_INT64_MAX) | 1;
}

bool
flake_has_root_command(void)
{
	return root_command != NULL && root_command[0] != '\0';
}

static uint64
current_command(void)
{
	flake_require_cipher();
	if (!flake_has_root_command())
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("encryption needs a root key, but \"flake.root_key_command\" is not set"),
				 errhint("Set it to a command that prints the key as 64 hexadecimal digits.")));
	return fingerprint(&shared_keys()->transient, root_command);
}

static bool
find_root(uint64 command, uint64 id, FlakeKey *key)
{
	Shared *shared = shared_keys();
	bool found = false;

	SpinLockAcquire(&shared->lock);
	for (const Root *root = shared->roots; !found && root < shared->roots + KEPT_KEYS; root++)
	{
		found = root->id == id && root->command == command;
		if (found)
			*key = root->key;
	}
	SpinLockRelease(&shared->lock);
	return found;
}

/* What the command no longer prints is forgotten. */
static void
replace_roots(uint64 command, const FlakeKey *keys, const uint64 *ids, int count)
{
	Shared *shared = shared_keys();
	int placed = 0;

	SpinLockAcquire(&shared->lock);
	for (Root *root = shared->roots; root < shared->roots + KEPT_KEYS; root++)
	{
		if (root->command == command)
			*root = (Root){0};
		if (root->id == 0 && placed < count)
		{
			*root = (Root){command, ids[placed], keys[placed]};
			placed++;
		}
	}
	for (; placed < count; placed++)
		shared->roots[shared->next++ % KEPT_KEYS] = (Root){command, ids[placed], keys[placed]};
	SpinLockRelease(&shared->lock);
}

static uint64
run_command(uint64 command)
{
	FlakeKey keys[FLAKE_MOST_ROOT_KEYS];
	uint64 ids[FLAKE_MOST_ROOT_KEYS] = {0};
	int count = flake_run_root_command(root_command, timeout_ms, keys);

	for (int i = 0; i < count; i++)
		ids[i] = fingerprint(&keys[i], "flake root key id");
	replace_roots(command, keys, ids, count);
	explicit_bzero(keys, sizeof(keys));
	return ids[0];
}

/* A command that makes its key up would work until the next start, and then all would be lost. */
uint64
flake_current_root(void)
{
	uint64 command = current_command();
	uint64 id = run_command(command);

	if (run_command(command) != id)
		ereport(ERROR, (errcode(ERRCODE_EXTERNAL_ROUTINE_EXCEPTION),
						errmsg("\"flake.root_key_command\" printed another key when it ran again"),
						errhint("Make the key once and store it. The command must fetch it.")));
	return id;
}

/* The processes that need a key at the same time wait for one run. A standby allows this lock. */
void
flake_root_key(uint64 id, FlakeKey *key)
{
	uint64 command = current_command();
	LOCKTAG tag;

	if (find_root(command, id, key))
		return;
	SET_LOCKTAG_ADVISORY(tag, InvalidOid, AccessMethodRelationId, (uint32) command, LOCK_KIND);
	(void) LockAcquire(&tag, ExclusiveLock, false, false);
	if (!find_root(command, id, key))
		run_command(command);
	LockRelease(&tag, ExclusiveLock, false);
	if (!find_root(command, id, key))
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("\"flake.root_key_command\" printed the wrong root key"),
				 errdetail("This database's keys are wrapped by the root key with the id %llu.",
						   (unsigned long long) id),
				 errhint("Have it print that key. After a change of the root key, it must print "
						 "the old one on a further line until flake.rotate_key() has run.")));
}

static void
assign_command(const char *command, void *extra)
{
	command_changed();
}

void
flake_root_init(void (*on_change)(void))
{
	command_changed = on_change;
	DefineCustomStringVariable(
		"flake.root_key_command", "Sets the shell command that prints the root key of encryption.",
		NULL, &root_command, "", PGC_SUSET, GUC_SUPERUSER_ONLY, NULL, assign_command, NULL);
	DefineCustomIntVariable(
		"flake.root_key_timeout", "Sets how long the command that prints the root key may take.",
		NULL, &timeout_ms, timeout_ms, 1, PG_INT32_MAX, PGC_SUSET, GUC_UNIT_MS, NULL, NULL, NULL);
}
