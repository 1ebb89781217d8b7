/*
 * Finding a stage, and who may set one up. An endpoint makes the server send requests to a host of
 * the user's choice, from inside its network, so only a superuser chooses freely.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "catalog/pg_foreign_server.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "src/base/define_setting.h"
#include "src/base/tables.h"
#include "src/store/s3/options.h"
#include "src/store/s3/transfer.h"

#if PG_VERSION_NUM >= 160000
#define pg_foreign_server_aclcheck(server, role, mode)                                             \
	object_aclcheck(ForeignServerRelationId, server, role, mode)
#endif

static char *open_endpoints;

void
flake_s3_stage_init(void)
{
	DefineCustomStringVariable("flake.s3_endpoints",
							   "Lists the endpoints that any role's stages may have.", NULL,
							   &open_endpoints, "", PGC_SUSET, GUC_LIST_INPUT, NULL, NULL, NULL);
}

/* By its validator, since the wrapper can be renamed. */
static bool
is_stage(const ForeignServer *server)
{
	Oid validator = GetForeignDataWrapper(server->fdwid)->fdwvalidator;

	return OidIsValid(validator) && get_func_namespace(validator) == flake_extension_schema() &&
		   strcmp(get_func_name(validator), "stage_validator") == 0;
}

ForeignServer *
flake_find_stage(const char *name, bool checks_usage)
{
	ForeignServer *server = GetForeignServerByName(name, true);

	if (server == NULL || !is_stage(server))
		ereport(ERROR,
				(errcode(server == NULL ? ERRCODE_UNDEFINED_OBJECT : ERRCODE_WRONG_OBJECT_TYPE),
				 server == NULL ? errmsg("stage \"%s\" does not exist", name)
								: errmsg("server \"%s\" is not a stage", name),
				 errhint("A stage is made by CREATE SERVER name FOREIGN DATA WRAPPER "
						 "flake_stage OPTIONS (url '...').")));
	if (checks_usage &&
		pg_foreign_server_aclcheck(server->serverid, GetUserId(), ACL_USAGE) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FOREIGN_SERVER, server->servername);
	return server;
}

const char *
flake_stage_url(List *options)
{
	const char *url = flake_s3_option(options, "url");

	if (url == NULL)
		ereport(ERROR, (errcode(ERRCODE_FDW_OPTION_NAME_NOT_FOUND), errmsg("a stage needs a URL"),
						errhint("Add OPTIONS (url 'file:///directory') or OPTIONS (url "
								"'s3://bucket/prefix/').")));
	return url;
}

bool
flake_is_s3_url(const char *url)
{
	return pg_strncasecmp(url, "s3://", strlen("s3://")) == 0;
}

static void
check_kind(const ForeignServer *server)
{
	if (!is_stage(server) || !flake_is_s3_url(flake_stage_url(server->options)))
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("stage \"%s\" does not have an s3:// URL", server->servername)));
}

Oid
flake_s3_find_stage(const char *name, bool checks_usage)
{
	ForeignServer *server = flake_find_stage(name, checks_usage);

	check_kind(server);
	return server->serverid;
}

bool
flake_is_s3_stage(Oid server_id)
{
	ForeignServer *server = GetForeignServerExtended(server_id, FSV_MISSING_OK);

	return server != NULL && is_stage(server) && flake_is_s3_url(flake_stage_url(server->options));
}

static Size
length_without_slash(const char *text, Size length)
{
	return length - (length > 0 && text[length - 1] == '/');
}

static bool
is_open_endpoint(const char *endpoint)
{
	Size wanted = length_without_slash(endpoint, strlen(endpoint));

	for (const char *item = open_endpoints; *item != '\0'; item += strspn(item, ", "))
	{
		Size length = strcspn(item, ", ");

		if (length_without_slash(item, length) == wanted &&
			pg_strncasecmp(item, endpoint, wanted) == 0)
			return true;
		item += length;
	}
	return false;
}

void
flake_s3_check_server_options(List *options)
{
	FlakeS3Client client = {0};
	const char *endpoint = flake_s3_option(options, "endpoint");

	flake_s3_read_server_options(&client, options);
	if (endpoint != NULL && !superuser() && !is_open_endpoint(endpoint))
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("permission denied for a stage with endpoint \"%s\"", endpoint),
						errhint("A superuser can set the stage's options, or list the endpoint in "
								"flake.s3_endpoints.")));
	if (client.ca_file != NULL && !has_privs_of_role(GetUserId(), ROLE_PG_READ_SERVER_FILES))
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("permission denied for a stage with option \"ca_file\""),
						errhint("That takes the privileges of role pg_read_server_files.")));
}

void
flake_s3_check_mapping_options(List *options)
{
	flake_s3_read_mapping_options(&(FlakeS3Client){0}, options);
}

static bool
has_mapping(Oid server, Oid role)
{
	return SearchSysCacheExists2(USERMAPPINGUSERSERVER, ObjectIdGetDatum(role),
								 ObjectIdGetDatum(server));
}

static List *
mapping_options(const ForeignServer *server, Oid role)
{
	if (!has_mapping(server->serverid, role) && !has_mapping(server->serverid, InvalidOid))
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("role \"%s\" has no user mapping for stage \"%s\"",
						GetUserNameFromId(role, false), server->servername),
				 errhint("Run CREATE USER MAPPING FOR %s SERVER %s OPTIONS (access_key_id '...', "
						 "secret_access_key '...').",
						 quote_identifier(GetUserNameFromId(role, false)),
						 quote_identifier(server->servername))));
	return GetUserMapping(role, server->serverid)->options;
}

FlakeS3Client *
flake_s3_connect(Oid server_id, Oid role)
{
	ForeignServer *server = GetForeignServerExtended(server_id, FSV_MISSING_OK);
	FlakeS3Client *client = palloc0(sizeof(FlakeS3Client));

	if (server == NULL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_OBJECT),
						errmsg("the stage with OID %u does not exist", server_id)));
	check_kind(server);
	client->context = CurrentMemoryContext;
	client->name = server->servername;
	flake_s3_read_server_options(client, server->options);
	flake_s3_read_mapping_options(client,
								  mapping_options(server, OidIsValid(role) ? role : server->owner));
	flake_s3_transfers_prepare();
	return client;
}

const char *
flake_s3_stage_name(const FlakeS3Client *client)
{
	return client->name;
}

const char *
flake_s3_stage_address(const FlakeS3Client *client)
{
	return client->address;
}
