// The descriptors are read anew for each request, so a server that nobody asks spends no time or memory on them.
#include "server/reflection.h"

#include "base/alloc.h"
#include "base/index.h"
#include "proto/descriptor_names.pb-c.h"
#include "proto/reflection.pb-c.h"
#include "rpc/grpc/async_client.h"
#include "rpc/grpc/server_stream.h"
#include "server/assets.h"

#define REQUEST_CASE(name) GRPC__REFLECTION__V1__SERVER_REFLECTION_REQUEST__MESSAGE_REQUEST_##name
#define RESPONSE_CASE(name) GRPC__REFLECTION__V1__SERVER_REFLECTION_RESPONSE__MESSAGE_RESPONSE_##name

enum { MAX_REQUEST_SIZE = 1 << 16 };

typedef struct {
  tr_object_t object;
  const tr_listener_t *listener;
  tr_server_stream_t *server_stream;  // Valid until it is closed.
} reflection_call_t;

typedef struct {
  tr_arena_t arena;
  const tr_listener_t *listener;
  Tryst__Descriptors__Files *encoded;
  Tryst__Descriptors__File **files;
  tr_index_t files_by_name;
  tr_index_t files_by_symbol;
  TR_VECTOR(Grpc__Reflection__V1__ServiceResponse *) services;
  Grpc__Reflection__V1__ServerReflectionResponse response;
} lookup_t;

static char *declare(lookup_t *lookup, int32_t file, const char *scope, const char *name) {
  char *symbol = tr_arena_printf(&lookup->arena, "%s.%s", scope, name);
  tr_index_add(&lookup->files_by_symbol, &lookup->arena, tr_str(symbol), file);
  return symbol;
}

static char *declare_group(lookup_t *lookup, int32_t file, const char *scope, const Tryst__Descriptors__Group *group) {
  char *symbol = declare(lookup, file, scope, group->name);
  for (size_t i = 0; i < group->n_member; i++) declare(lookup, file, symbol, group->member[i]->name);
  return symbol;
}

static void declare_message(lookup_t *lookup, int32_t file, const char *scope,
                            const Tryst__Descriptors__Message *message) {
  const char *symbol = declare(lookup, file, scope, message->name);
  for (size_t i = 0; i < message->n_field; i++) declare(lookup, file, symbol, message->field[i]->name);
  for (size_t i = 0; i < message->n_nested_type; i++) declare_message(lookup, file, symbol, message->nested_type[i]);
  for (size_t i = 0; i < message->n_enum_type; i++) declare_group(lookup, file, symbol, message->enum_type[i]);
}

static void declare_file(lookup_t *lookup, int32_t index) {
  const Tryst__Descriptors__File *file = lookup->files[index];
  tr_index_add(&lookup->files_by_name, &lookup->arena, tr_str(file->name), index);
  for (size_t i = 0; i < file->n_message_type; i++)
    declare_message(lookup, index, file->package, file->message_type[i]);
  for (size_t i = 0; i < file->n_enum_type; i++) declare_group(lookup, index, file->package, file->enum_type[i]);
  for (size_t i = 0; i < file->n_service; i++) {
    Grpc__Reflection__V1__ServiceResponse *service =
        tr_message_new(&grpc__reflection__v1__service_response__descriptor, &lookup->arena);
    service->name = declare_group(lookup, index, file->package, file->service[i]);
    if (tr_listener_has_service(lookup->listener, service->name)) TR_PUSH(&lookup->arena, &lookup->services, service);
  }
}

static tr_status_t read_descriptors(lookup_t *lookup) {
  TR_TRY(tr_message_unpack(&tryst__descriptors__files__descriptor, tr_asset("descriptors.pb"), &lookup->arena,
                           &lookup->encoded));
  lookup->files = TR_ARENA_NEW(&lookup->arena, Tryst__Descriptors__File *, lookup->encoded->n_file);
  for (size_t i = 0; i < lookup->encoded->n_file; i++) {
    TR_TRY(tr_message_unpack(&tryst__descriptors__file__descriptor, tr_str_of_bytes(lookup->encoded->file[i]),
                             &lookup->arena, &lookup->files[i]));
    declare_file(lookup, (int32_t)i);
  }
  return TR_OK;
}

static void reply_with_error(lookup_t *lookup, tr_code_t code, char *message) {
  lookup->response.message_response_case = RESPONSE_CASE(ERROR_RESPONSE);
  lookup->response.error_response = tr_message_new(&grpc__reflection__v1__error_response__descriptor, &lookup->arena);
  lookup->response.error_response->error_code = (int32_t)code;
  lookup->response.error_response->error_message = message;
}

static void add_with_imports(const lookup_t *lookup, int32_t file, bool *is_added) {
  if (is_added[file]) return;
  is_added[file] = true;
  Grpc__Reflection__V1__FileDescriptorResponse *files = lookup->response.file_descriptor_response;
  files->file_descriptor_proto[files->n_file_descriptor_proto++] = lookup->encoded->file[file];
  for (size_t i = 0; i < lookup->files[file]->n_dependency; i++)
    add_with_imports(lookup, tr_index_get(&lookup->files_by_name, tr_str(lookup->files[file]->dependency[i])),
                     is_added);
}

static void reply_with_file(lookup_t *lookup, const tr_index_t *index, const char *name) {
  int32_t file = tr_index_get(index, tr_str(name));
  if (file < 0) {
    reply_with_error(lookup, TR_NOT_FOUND, tr_arena_printf(&lookup->arena, "'%s' is not known here", name));
    return;
  }
  Grpc__Reflection__V1__FileDescriptorResponse *files =
      tr_message_new(&grpc__reflection__v1__file_descriptor_response__descriptor, &lookup->arena);
  files->file_descriptor_proto = TR_ARENA_NEW(&lookup->arena, ProtobufCBinaryData, lookup->encoded->n_file);
  lookup->response.message_response_case = RESPONSE_CASE(FILE_DESCRIPTOR_RESPONSE);
  lookup->response.file_descriptor_response = files;
  add_with_imports(lookup, file, TR_ARENA_NEW(&lookup->arena, bool, lookup->encoded->n_file));
}

// No type has extensions, so the list is always empty.
static void reply_with_extensions(lookup_t *lookup, char *type) {
  if (tr_index_get(&lookup->files_by_symbol, tr_str(type)) < 0) {
    reply_with_error(lookup, TR_NOT_FOUND, "there is no such type");
    return;
  }
  lookup->response.message_response_case = RESPONSE_CASE(ALL_EXTENSION_NUMBERS_RESPONSE);
  lookup->response.all_extension_numbers_response =
      tr_message_new(&grpc__reflection__v1__extension_number_response__descriptor, &lookup->arena);
  lookup->response.all_extension_numbers_response->base_type_name = type;
}

static void reply_with_services(lookup_t *lookup) {
  lookup->response.message_response_case = RESPONSE_CASE(LIST_SERVICES_RESPONSE);
  lookup->response.list_services_response =
      tr_message_new(&grpc__reflection__v1__list_service_response__descriptor, &lookup->arena);
  lookup->response.list_services_response->service = lookup->services.items;
  lookup->response.list_services_response->n_service = (size_t)lookup->services.count;
}

static tr_status_t look_up(void *context) {
  lookup_t *lookup = context;
  const Grpc__Reflection__V1__ServerReflectionRequest *request = lookup->response.original_request;
  lookup->response.valid_host = request->host;
  TR_TRY(read_descriptors(lookup));
  switch (request->message_request_case) {
    case REQUEST_CASE(FILE_BY_FILENAME):
      reply_with_file(lookup, &lookup->files_by_name, request->file_by_filename);
      break;
    case REQUEST_CASE(FILE_CONTAINING_SYMBOL):
      reply_with_file(lookup, &lookup->files_by_symbol, request->file_containing_symbol);
      break;
    case REQUEST_CASE(FILE_CONTAINING_EXTENSION):
      reply_with_error(lookup, TR_NOT_FOUND, "there are no extensions");
      break;
    case REQUEST_CASE(ALL_EXTENSION_NUMBERS_OF_TYPE):
      reply_with_extensions(lookup, request->all_extension_numbers_of_type);
      break;
    case REQUEST_CASE(LIST_SERVICES): reply_with_services(lookup); break;
    default: reply_with_error(lookup, TR_INVALID_ARGUMENT, "the request asks for nothing");
  }
  return TR_OK;
}

static tr_status_t answer(const reflection_call_t *call, tr_reader_t request) {
  if (request.remaining > MAX_REQUEST_SIZE)
    return tr_error(TR_RESOURCE_EXHAUSTED, "a request for reflection may have at most %d bytes", MAX_REQUEST_SIZE);
  lookup_t lookup = {.listener = call->listener, .response = GRPC__REFLECTION__V1__SERVER_REFLECTION_RESPONSE__INIT};
  tr_status_t status = tr_message_read(&grpc__reflection__v1__server_reflection_request__descriptor, request,
                                       &lookup.arena, &lookup.response.original_request);
  if (!status) status = tr_arena_guard(&lookup.arena, look_up, &lookup);
  if (!status) tr_server_stream_write_message(call->server_stream, &lookup.response);
  tr_arena_deinit(&lookup.arena);
  return status;
}

static void on_request(tr_object_t *owner, const tr_reader_t *message) {
  const reflection_call_t *call = (reflection_call_t *)owner;
  tr_status_t status = message ? answer(call, *message) : TR_OK;
  if (status || !message) tr_server_stream_finish(call->server_stream, status);
}

// The next request is read only once the answer has left, so a client that does not read piles nothing up.
static void on_drained(tr_object_t *owner) { tr_server_stream_read(((reflection_call_t *)owner)->server_stream); }

static void on_closed(TR_UNUSED tr_object_t *owner) {}

static void destroy(tr_object_t *object) { tr_free(object); }

static void open_server_stream(void *listener, tr_server_stream_t *server_stream) {
  static const tr_class_t type = {"reflection", destroy};
  static const tr_server_stream_handler_t handler = {on_request, on_drained, on_closed};
  reflection_call_t *call = tr_alloc(sizeof *call);
  if (!call) {
    tr_server_stream_finish(server_stream, tr_out_of_memory());
    return;
  }
  *call = (reflection_call_t){.listener = listener, .server_stream = server_stream};
  tr_object_init(&call->object, &type);
  tr_server_stream_begin(server_stream, &handler, &call->object);
  tr_server_stream_read(server_stream);
  tr_release(&call->object);
}

tr_status_t tr_reflection_add_service(tr_listener_t *listener) {
  TR_TRY(tr_listener_add_server_stream(listener, "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
                                       open_server_stream, listener));
  return tr_listener_add_server_stream(listener, "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
                                       open_server_stream, listener);
}
