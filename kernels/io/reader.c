#include "kernels/io/reader.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "kernels/common/string_output.h"
#include "proto/reader.pb-c.h"

static void drop_work(tr_io_reader_t *reader) {
  tr_input_close(reader->input);
  reader->input = NULL;
  reader->position = reader->restored_offset = 0;
  tr_tensor_release(&reader->work);
}

static void finish_work(tr_io_reader_t *reader) {
  drop_work(reader);
  reader->finished_count++;
}

static void destroy_reader(tr_object_t *object) {
  drop_work((tr_io_reader_t *)object);
  tr_free(object);
}

const tr_class_t tr_reader_class = {"reader", destroy_reader};

tr_io_reader_t *tr_reader_create(const tr_reader_options_t *options) {
  tr_io_reader_t *reader = TR_NEW(tr_io_reader_t);
  if (!reader) return NULL;
  tr_waitable_init(&reader->waitable, &tr_reader_class);
  reader->options = *options;
  return reader;
}

static bool has_one_record_per_unit(const tr_io_reader_t *reader) {
  return reader->options.kind <= TR_WHOLE_FILE_READER;
}

static tr_status_t read_unit(tr_io_reader_t *reader, const tr_files_t *files, tr_tensor_t *records, int64_t index) {
  for (int i = 0; i < 2; i++) tr_tensor_set_object(records, index + i, tr_retain(tr_tensor_object(&reader->work, 0)));
  if (reader->options.kind == TR_IDENTITY_READER) return TR_OK;
  tr_path_t path;
  TR_TRY(tr_path_make(tr_tensor_string(&reader->work, 0), "", &path));
  return tr_file_read_all(files, &path, records, index + 1);
}

// Gives the number that goes into the record's key too.
static tr_status_t read_record(tr_io_reader_t *reader, const tr_files_t *files, tr_str_t *out_record,
                               int64_t *out_number) {
  if (reader->options.kind == TR_TFRECORD_READER) {
    *out_number = (int64_t)tr_input_position(reader->input);
    return tr_tfrecord_read(files, reader->input, out_record);
  }
  if (reader->options.kind == TR_FIXED_LENGTH_READER) {
    TR_TRY(tr_fixed_record_read(files, reader->input, &reader->options.layout, (uint64_t)reader->position, out_record));
    *out_number = reader->position++;
    return TR_OK;
  }
  do {
    TR_TRY(tr_line_read(files, reader->input, out_record));
    *out_number = ++reader->position;
  } while (out_record->data && reader->position <= reader->options.header_lines);
  return TR_OK;
}

static tr_status_t read_part(tr_io_reader_t *reader, const tr_files_t *files, tr_tensor_t *records, int64_t index,
                             bool *out_found) {
  tr_str_t path = tr_tensor_string(&reader->work, 0);
  if (!reader->input) TR_TRY(tr_input_open(files, path, reader->options.compression, &reader->input));
  uint64_t offset = tr_input_position(reader->input);
  if (offset < (uint64_t)reader->restored_offset)
    TR_TRY(tr_input_skip(files, reader->input, (uint64_t)reader->restored_offset - offset));
  tr_str_t record;
  int64_t number;
  TR_TRY(read_record(reader, files, &record, &number));
  *out_found = record.data;
  if (!record.data) return TR_OK;
  TR_AUTO_BUF key = {0};
  tr_buf_printf(&key, "%s:%" PRId64, path.data, number);
  TR_TRY(tr_string_store_buf(files->memory, records, index, &key));
  return tr_string_store(files->memory, records, index + 1, record);
}

tr_status_t tr_reader_next(tr_io_reader_t *reader, const tr_files_t *files, tr_tensor_t *records, int64_t index,
                           bool *out_found) {
  bool is_whole = has_one_record_per_unit(reader);
  *out_found = is_whole;
  tr_status_t status =
      is_whole ? read_unit(reader, files, records, index) : read_part(reader, files, records, index, out_found);
  if (status) {
    *out_found = false;
    if (!reader->input && !tr_cancel_has_fired(files->cancel)) drop_work(reader);
    return status;
  }
  reader->record_count += *out_found;
  if (is_whole || !*out_found) finish_work(reader);
  return TR_OK;
}

void tr_reader_reset(tr_io_reader_t *reader) {
  drop_work(reader);
  reader->record_count = 0;
  reader->finished_count = 0;
}

static void transfer_locked(tr_io_reader_t *reader, tr_state_t *state) {
  if (state->is_restoring) drop_work(reader);
  reader->record_count = tr_state_count(state, "record count", reader->record_count, INT64_MAX / 2);
  reader->finished_count = tr_state_count(state, "finished count", reader->finished_count, INT64_MAX / 2);
  bool has_work = tr_tensor_is_set(&reader->work);
  tr_state_bool(state, "has work", &has_work);
  if (!has_work) return;
  int64_t offset = TR_MAX(reader->input ? (int64_t)tr_input_position(reader->input) : 0, reader->restored_offset);
  tr_state_tensor(state, "work", &reader->work);
  tr_state_int(state, "position", &reader->position, 0, INT64_MAX / 2);
  tr_state_int(state, "offset", &offset, 0, INT64_MAX);
  if (!state->is_restoring) return;
  reader->restored_offset = offset;
  if (!tr_state_check(state, "work", reader->work.dtype == TR_STRING && reader->work.count == 1)) drop_work(reader);
}

static void transfer(tr_object_t *resource, tr_state_t *state) {
  tr_io_reader_t *reader = (tr_io_reader_t *)resource;
  tr_lock(&reader->waitable.mutex);
  if (reader->is_taken) {
    tr_state_report(state, tr_error(TR_ABORTED, "the reader is in use"));
  } else {
    transfer_locked(reader, state);
  }
  tr_unlock(&reader->waitable.mutex);
}

const tr_saveable_t tr_saveable_reader = {&tr_reader_class, transfer};

static tr_status_t check_has_state(const tr_io_reader_t *reader) {
  if (has_one_record_per_unit(reader)) return TR_OK;
  return tr_error(TR_UNIMPLEMENTED, "only the state of an IdentityReader or a WholeFileReader can be saved");
}

tr_status_t tr_reader_save(const tr_io_reader_t *reader, tr_buf_t *out_state) {
  TR_TRY(check_has_state(reader));
  Tensorflow__ReaderBaseState state = TENSORFLOW__READER_BASE_STATE__INIT;
  state.work_finished = reader->finished_count;
  state.work_started = state.work_finished + tr_tensor_is_set(&reader->work);
  state.num_records_produced = reader->record_count;
  if (tr_tensor_is_set(&reader->work)) state.current_work = tr_bytes_of_str(tr_tensor_string(&reader->work, 0));
  tr_message_pack(&state, out_state);
  return TR_OK;
}

tr_status_t tr_reader_restore(tr_io_reader_t *reader, tr_str_t state) {
  TR_TRY(check_has_state(reader));
  tr_reader_reset(reader);
  TR_AUTO_ARENA arena = {0};
  Tensorflow__ReaderBaseState *saved;
  TR_TRY(tr_message_unpack(&tensorflow__reader_base_state__descriptor, state, &arena, &saved));
  int64_t unfinished = saved->work_started - saved->work_finished;
  TR_REQUIRE(saved->work_finished >= 0 && saved->num_records_produced >= 0 && (unfinished == 0 || unfinished == 1),
             "the counts in the state of the reader are inconsistent");
  if (unfinished) TR_TRY(tr_tensor_of_string(tr_str_of_bytes(saved->current_work), &reader->work));
  reader->finished_count = saved->work_finished;
  reader->record_count = saved->num_records_produced;
  return TR_OK;
}
