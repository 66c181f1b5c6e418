#include "api/upload.h"

#include "base/alloc.h"
#include "graph/model/load.h"
#include "graph/model/model_files.h"
#include "services/jobs/job.h"

enum { PIECE_SIZE = 2 << 20 };

static tr_status_t call(tr_upload_t *upload, Tryst__V1__UploadRequest *request, int64_t deadline) {
  if (upload->id) request->upload_id = upload->id;
  TR_AUTO_ARENA arena = {0};
  Tryst__V1__UploadResponse *response = NULL;
  TR_TRY(tr_channel_call(upload->client->channel, TR_JOBS_METHOD("Upload"), request, deadline,
                         &tryst__v1__upload_response__descriptor, &arena, &response));
  if (!upload->id && !(upload->id = tr_strdup(response->upload_id))) return tr_out_of_memory();
  return TR_OK;
}

typedef struct {
  tr_upload_t *upload;
  int64_t deadline;
  const char *name;  // Of the file that is being sent.
} sender_t;

static tr_status_t send_piece(void *context, uint64_t offset, tr_str_t piece) {
  const sender_t *sender = context;
  Tryst__V1__UploadRequest request = TRYST__V1__UPLOAD_REQUEST__INIT;
  request.file = tr_bytes_of_str(tr_str(sender->name));
  request.offset = offset;
  request.data = tr_bytes_of_str(piece);
  tr_status_t status = call(sender->upload, &request, sender->deadline);
  if (tr_status_code(status) != TR_UNIMPLEMENTED) return tr_status_annotate(status, "sending '%s'", sender->name);
  tr_status_free(status);
  return tr_error(TR_UNIMPLEMENTED, "the server at %s is not Tryst, or is older than this client",
                  sender->upload->client->address);
}

static tr_status_t send_file(void *context, const tr_path_t *path, const char *name) {
  sender_t *sender = context;
  sender->name = name;
  return tr_model_file_read(&(tr_files_t){0}, path, PIECE_SIZE, send_piece, sender);
}

tr_status_t tr_upload_model(tr_upload_t *upload, const tr_model_t *model, bool is_whole, int64_t deadline) {
  static const tr_files_t no_limits;
  sender_t sender = {upload, .deadline = deadline};
  tr_file_visitor_t visitor = {send_file, &sender};
  tr_path_t path;
  if (is_whole) {
    TR_TRY(tr_path_make(tr_str(model->path), "", &path));
    TR_TRY(send_file(&sender, &path, basename(model->path)));
    TR_TRY(tr_saved_model_visit_parts(&no_limits, model->folder, visitor));
    TR_TRY(tr_model_file_path(model->folder, TR_VARIABLES_PREFIX, &path));
  }
  TR_TRY(tr_model_visit_checkpoint(&no_limits, is_whole ? path.text : model->prefix, visitor));
  if (!upload->id) return tr_error(TR_NOT_FOUND, "the checkpoint '%s' is gone", model->prefix);
  return tr_model_check_unchanged(model);
}

void tr_upload_discard(tr_upload_t *upload) {
  Tryst__V1__UploadRequest request = TRYST__V1__UPLOAD_REQUEST__INIT;
  request.discard = true;
  if (upload->id) tr_status_free(call(upload, &request, tr_now() + TR_CLEANUP_TIMEOUT));
}

void tr_upload_deinit(tr_upload_t *upload) { tr_free(upload->id); }
