#include "services/jobs/store.h"

#include <sqlite3.h>

#include "base/alloc.h"
#include "base/sync.h"
#include "io/files/claim.h"

enum {
  APPLICATION_ID = 0x54727973,  // "Trys"
  BUSY_MILLISECONDS = 5000,     // Somebody may be looking at the file, or making a backup.
};

// Row i takes a database from version i to the next. A row that has been released never changes.
static const char *const upgrades[] = {
    "CREATE TABLE jobs (number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, request_id TEXT UNIQUE,"
    "  state INTEGER NOT NULL, job BLOB NOT NULL);"
    "CREATE INDEX jobs_by_state ON jobs (state, number);"
    "CREATE TABLE specs (id TEXT PRIMARY KEY REFERENCES jobs (id) ON DELETE CASCADE, spec BLOB NOT NULL);"
    "CREATE TABLE results (id TEXT PRIMARY KEY REFERENCES jobs (id) ON DELETE CASCADE, results BLOB NOT NULL);",
};

struct tr_job_store {
  tr_mutex_t mutex;  // Held for each whole query or transaction on `database`, once the store is open.
  sqlite3 *database;
  tr_path_t path;  // Empty for a temporary database.
  tr_claim_t claim;
  tr_model_folders_t *models;
};

static tr_mutex_t *lock_store(tr_job_store_t *store) {
  tr_lock(&store->mutex);
  return &store->mutex;
}
static void unlock_store(tr_mutex_t **mutex) { tr_unlock(*mutex); }

// Holds the store's mutex until the end of the block.
#define LOCK_STORE(store) TR_CLEANUP(unlock_store) TR_UNUSED tr_mutex_t *held = lock_store(store)

static tr_status_t check(const tr_job_store_t *store, int result) {
  tr_code_t code = TR_INTERNAL;
  switch (result) {
    case SQLITE_OK:
    case SQLITE_ROW:
    case SQLITE_DONE: return TR_OK;
    case SQLITE_TOOBIG:
      return tr_error(TR_RESOURCE_EXHAUSTED, "a job's graph and feeds, and its results, may each take at most %d bytes",
                      sqlite3_limit(store->database, SQLITE_LIMIT_LENGTH, -1));
    case SQLITE_NOMEM:
    case SQLITE_FULL: code = TR_RESOURCE_EXHAUSTED; break;
    case SQLITE_NOTADB:
    case SQLITE_CORRUPT: code = TR_DATA_LOSS; break;
    default: break;
  }
  const char *reason = sqlite3_errmsg(store->database);
  if (*store->path.text) return tr_error(code, "'%s': %s", store->path.text, reason);
  return tr_error(code, "the master's temporary file for jobs: %s; delete jobs, or set --state-dir or $TMPDIR", reason);
}

static tr_status_t execute(tr_job_store_t *store, const char *statements) {
  return check(store, sqlite3_exec(store->database, statements, NULL, NULL, NULL));
}

// Consumes `status`, and commits if it is OK.
static tr_status_t end_transaction(tr_job_store_t *store, tr_status_t status) {
  if (!status) status = execute(store, "COMMIT");
  if (status) tr_status_free(execute(store, "ROLLBACK"));
  return status;
}

// The values for a statement's :id, :request_id, :state, :number and :message.
typedef struct {
  const char *id;
  const char *request_id;
  tr_job_state_t state;
  int64_t number;
  const void *message;
} parameters_t;

typedef struct {
  sqlite3_stmt *statement;
  tr_buf_t message;
  bool has_row;
} query_t;

static void deinit_query(query_t *query) {
  sqlite3_finalize(query->statement);
  tr_buf_deinit(&query->message);
}
#define AUTO_QUERY TR_CLEANUP(deinit_query) query_t

static int bind_parameter(const query_t *query, int index, const parameters_t *parameters) {
  sqlite3_stmt *statement = query->statement;
  tr_str_t name = tr_str(sqlite3_bind_parameter_name(statement, index));
  if (tr_str_is(name, ":id")) return sqlite3_bind_text(statement, index, parameters->id, -1, SQLITE_STATIC);
  if (tr_str_is(name, ":request_id"))
    return sqlite3_bind_text(statement, index, parameters->request_id, -1, SQLITE_STATIC);
  if (tr_str_is(name, ":state")) return sqlite3_bind_int(statement, index, (int)parameters->state);
  if (tr_str_is(name, ":first_end_state")) return sqlite3_bind_int(statement, index, TR_JOB_STATE(SUCCEEDED));
  if (tr_str_is(name, ":number")) return sqlite3_bind_int64(statement, index, parameters->number);
  if (query->message.size > (size_t)sqlite3_limit(sqlite3_db_handle(statement), SQLITE_LIMIT_LENGTH, -1))
    return SQLITE_TOOBIG;
  return sqlite3_bind_blob(statement, index, tr_buf_str(&query->message).data, (int)query->message.size, SQLITE_STATIC);
}

// Runs a statement up to its first row.
static tr_status_t run_query(tr_job_store_t *store, const char *sql, parameters_t parameters, query_t *query) {
  if (parameters.message) tr_message_pack(parameters.message, &query->message);
  TR_TRY(tr_buf_status(&query->message));
  TR_TRY(check(store, sqlite3_prepare_v2(store->database, sql, -1, &query->statement, NULL)));
  for (int i = 1; i <= sqlite3_bind_parameter_count(query->statement); i++)
    TR_TRY(check(store, bind_parameter(query, i, &parameters)));
  int result = sqlite3_step(query->statement);
  query->has_row = result == SQLITE_ROW;
  return check(store, result);
}

static tr_status_t change(tr_job_store_t *store, const char *sql, parameters_t parameters) {
  AUTO_QUERY query = {0};
  return run_query(store, sql, parameters, &query);
}

static tr_status_t read_integer(tr_job_store_t *store, const char *sql, parameters_t parameters, int64_t *out_value) {
  AUTO_QUERY query = {0};
  TR_TRY(run_query(store, sql, parameters, &query));
  *out_value = sqlite3_column_int64(query.statement, 0);
  return TR_OK;
}

static tr_status_t unpack_first_column(const tr_job_store_t *store, const query_t *query,
                                       const ProtobufCMessageDescriptor *type, tr_arena_t *arena, void *out_message) {
  const char *data = sqlite3_column_blob(query->statement, 0);
  tr_str_t bytes = {data ? data : "", (size_t)sqlite3_column_bytes(query->statement, 0)};
  return tr_status_annotate(tr_message_unpack(type, bytes, arena, out_message), "'%s'", store->path.text);
}

static tr_status_t read_message(tr_job_store_t *store, const char *sql, const char *id,
                                const ProtobufCMessageDescriptor *type, tr_arena_t *arena, void *out_message) {
  LOCK_STORE(store);
  AUTO_QUERY query = {0};
  TR_TRY(run_query(store, sql, (parameters_t){.id = id}, &query));
  if (!query.has_row) return tr_error(TR_NOT_FOUND, "there is no job '%.100s'", id);
  return unpack_first_column(store, &query, type, arena, out_message);
}

// Refuses the database of another program or a newer release. This runs before anything is written to the file.
static tr_status_t read_version(tr_job_store_t *store, int64_t *out_version) {
  int64_t application = 0;
  int64_t table_count = 0;
  TR_TRY(read_integer(store, "PRAGMA application_id", (parameters_t){0}, &application));
  TR_TRY(read_integer(store, "PRAGMA user_version", (parameters_t){0}, out_version));
  TR_TRY(read_integer(store, "SELECT count(*) FROM sqlite_schema", (parameters_t){0}, &table_count));
  if (*out_version < 0 || (application != APPLICATION_ID && (application || *out_version || table_count)))
    return tr_error(TR_FAILED_PRECONDITION, "'%s' is the database of another program", store->path.text);
  if (*out_version <= (int64_t)TR_COUNT_OF(upgrades)) return TR_OK;
  return tr_error(TR_FAILED_PRECONDITION,
                  "'%s' is from a newer release of Tryst: its schema has version %lld, and this one reads up to %zu",
                  store->path.text, (long long)*out_version, TR_COUNT_OF(upgrades));
}

static tr_status_t upgrade(tr_job_store_t *store, int64_t version) {
  TR_AUTO_BUF sql = {0};
  tr_buf_printf(&sql, "BEGIN IMMEDIATE; %s PRAGMA application_id = %d; PRAGMA user_version = %lld", upgrades[version],
                APPLICATION_ID, (long long)version + 1);
  TR_TRY(tr_buf_status(&sql));
  return end_transaction(store, execute(store, sql.data));
}

static tr_status_t set_cache_size(tr_job_store_t *store, size_t size) {
  TR_AUTO_BUF sql = {0};
  tr_buf_printf(&sql, "PRAGMA cache_size = -%zu", TR_MIN(size >> 10, INT32_MAX));  // A negative size is in KiB.
  TR_TRY(tr_buf_status(&sql));
  return execute(store, sql.data);
}

static tr_status_t remove_unused_models(tr_job_store_t *store) {
  TR_AUTO_BUF names = {0};
  TR_TRY(tr_model_folders_list(store->models, &names));
  for (tr_str_t rest = tr_buf_str(&names); rest.size;) {
    const char *name = tr_str_split(&rest, '\0').data;
    int64_t count = 0;
    TR_TRY(read_integer(store, "SELECT count(*) FROM specs WHERE id = :id", (parameters_t){.id = name}, &count));
    if (!count) tr_model_folders_remove(store->models, name);
  }
  return TR_OK;
}

static tr_status_t set_up(tr_job_store_t *store, const char *folder, size_t cache_size) {
  if (folder) TR_TRY(tr_path_make(tr_str(folder), "/jobs.db", &store->path));
  TR_REQUIRE(!tr_path_is_in_store(store->path.text), "'%s' is not a local folder", folder);
  if (folder) TR_TRY(tr_claim_acquire(&(tr_files_t){0}, folder, "master", "", &store->claim));
  TR_TRY(check(store, sqlite3_open(store->path.text, &store->database)));
  sqlite3_busy_timeout(store->database, BUSY_MILLISECONDS);
  int64_t version = 0;
  TR_TRY(read_version(store, &version));
  TR_TRY(execute(store,
                 "PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 8000000;"
                 "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON"));
  for (; version < (int64_t)TR_COUNT_OF(upgrades); version++) TR_TRY(upgrade(store, version));
  TR_TRY(tr_model_folders_open(folder, &store->models));
  return folder ? remove_unused_models(store) : set_cache_size(store, cache_size);
}

tr_status_t tr_job_store_open(const char *folder, size_t cache_size, tr_job_store_t **out_store) {
  tr_job_store_t *store = TR_NEW(tr_job_store_t);
  tr_status_t status = store ? set_up(store, folder, cache_size) : tr_out_of_memory();
  if (status) tr_job_store_close(store);
  *out_store = status ? NULL : store;
  return status;
}

void tr_job_store_close(tr_job_store_t *store) {
  if (!store) return;
  sqlite3_close(store->database);
  tr_model_folders_close(store->models);
  tr_claim_release(&store->claim);
  tr_free(store);
}

tr_model_folders_t *tr_job_store_models(tr_job_store_t *store) { return store->models; }

tr_status_t tr_job_store_add(tr_job_store_t *store, const Tryst__V1__Job *job, const char *request_id,
                             const Tryst__V1__JobSpec *spec) {
  LOCK_STORE(store);
  TR_TRY(execute(store, "BEGIN IMMEDIATE"));
  tr_status_t status = change(
      store, "INSERT INTO jobs (id, request_id, state, job) VALUES (:id, nullif(:request_id, ''), :state, :message)",
      (parameters_t){.id = job->id, .request_id = request_id, .state = job->state, .message = job});
  if (!status)
    status = change(store, "INSERT INTO specs VALUES (:id, :message)", (parameters_t){job->id, .message = spec});
  return end_transaction(store, status);
}

static tr_status_t update(tr_job_store_t *store, const Tryst__V1__Job *job, const Tryst__V1__Job *results) {
  LOCK_STORE(store);
  TR_TRY(execute(store, "BEGIN IMMEDIATE"));
  tr_status_t status =
      change(store, "UPDATE jobs SET state = :state, job = :message WHERE id = :id AND state < :first_end_state",
             (parameters_t){job->id, .state = job->state, .message = job});
  if (!status && tr_job_has_ended(job))
    status = change(store, "DELETE FROM specs WHERE id = :id", (parameters_t){.id = job->id});
  if (!status && results)
    status = change(store, "INSERT INTO results VALUES (:id, :message)", (parameters_t){job->id, .message = results});
  return end_transaction(store, status);
}

tr_status_t tr_job_store_update(tr_job_store_t *store, const Tryst__V1__Job *job, const Tryst__V1__Job *results) {
  TR_TRY(update(store, job, results));
  if (tr_job_has_ended(job)) tr_model_folders_remove(store->models, job->id);
  return TR_OK;
}

static tr_status_t delete_rows(tr_job_store_t *store, const char *id) {
  LOCK_STORE(store);
  return change(store, "DELETE FROM jobs WHERE id = :id", (parameters_t){.id = id});
}

tr_status_t tr_job_store_remove(tr_job_store_t *store, const char *id) {
  TR_TRY(delete_rows(store, id));
  tr_model_folders_remove(store->models, id);
  return TR_OK;
}

tr_status_t tr_job_store_read(tr_job_store_t *store, const char *id, tr_arena_t *arena, Tryst__V1__Job **out_job) {
  return read_message(store, "SELECT job FROM jobs WHERE id = :id", id, &tryst__v1__job__descriptor, arena, out_job);
}

tr_status_t tr_job_store_read_spec(tr_job_store_t *store, const char *id, tr_arena_t *arena,
                                   Tryst__V1__JobSpec **out_spec) {
  TR_TRY(read_message(store, "SELECT spec FROM specs WHERE id = :id", id, &tryst__v1__job_spec__descriptor, arena,
                      out_spec));
  Tryst__V1__Model *model = (*out_spec)->model;
  if (!model || !*model->upload_id) return TR_OK;
  tr_path_t folder;
  TR_TRY(tr_model_folders_path(store->models, id, &folder));
  return (model->folder = tr_arena_strdup(arena, tr_str(folder.text))) ? TR_OK : tr_out_of_memory();
}

tr_status_t tr_job_store_read_results(tr_job_store_t *store, const char *id, tr_arena_t *arena,
                                      Tryst__V1__Job **out_results) {
  return read_message(store, "SELECT results FROM results WHERE id = :id", id, &tryst__v1__job__descriptor, arena,
                      out_results);
}

tr_status_t tr_job_store_read_by_request(tr_job_store_t *store, const char *request_id, tr_arena_t *arena,
                                         Tryst__V1__Job **out_job) {
  return read_message(store, "SELECT job FROM jobs WHERE request_id = :id", request_id, &tryst__v1__job__descriptor,
                      arena, out_job);
}

static tr_status_t read_next(tr_job_store_t *store, const char *sql, tr_job_state_t state, int64_t *number,
                             tr_arena_t *arena, Tryst__V1__Job **out_job) {
  LOCK_STORE(store);
  *out_job = NULL;
  AUTO_QUERY query = {0};
  TR_TRY(run_query(store, sql, (parameters_t){.state = state, .number = *number}, &query));
  if (!query.has_row) return TR_OK;
  *number = sqlite3_column_int64(query.statement, 1);
  return unpack_first_column(store, &query, &tryst__v1__job__descriptor, arena, out_job);
}

tr_status_t tr_job_store_read_earlier(tr_job_store_t *store, tr_job_state_t state, int64_t *number, tr_arena_t *arena,
                                      Tryst__V1__Job **out_job) {
  const char *sql =
      state ? "SELECT job, number FROM jobs WHERE state = :state AND number < :number ORDER BY number DESC LIMIT 1"
            : "SELECT job, number FROM jobs WHERE number < :number ORDER BY number DESC LIMIT 1";
  return read_next(store, sql, state, number, arena, out_job);
}

tr_status_t tr_job_store_read_later_unfinished(tr_job_store_t *store, int64_t *number, tr_arena_t *arena,
                                               Tryst__V1__Job **out_job) {
  return read_next(store,
                   "SELECT job, number FROM jobs NOT INDEXED WHERE state < :first_end_state AND number > :number"
                   " ORDER BY number LIMIT 1",
                   0, number, arena, out_job);
}

tr_status_t tr_job_store_count(tr_job_store_t *store, tr_job_state_t state, int64_t *out_count) {
  LOCK_STORE(store);
  return read_integer(store, "SELECT count(*) FROM jobs WHERE state = :state", (parameters_t){.state = state},
                      out_count);
}
