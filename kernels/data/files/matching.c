// A dataset of the names of the files that match patterns. Each pattern counts as one of the source's files.
#include "io/files/match.h"
#include "kernels/data/files/family.h"
#include "kernels/data/files/source.h"

// The reader's `object` is a variant that holds the sorted names, and `cursor.record` counts them.
static tr_status_t match_pattern(tr_source_reader_t *reader, bool *out_is_past_end) {
  const tr_tensor_t *patterns = reader->dataset->arguments->items;
  if ((*out_is_past_end = reader->cursor.file >= patterns->count)) {
    bool has_failed = reader->cursor.file > patterns->count;
    return reader->cursor.total || has_failed ? TR_OK : tr_error(TR_NOT_FOUND, "no file matches the patterns");
  }
  tr_str_t text = tr_tensor_string(patterns, reader->cursor.file);
  tr_path_t pattern;
  TR_TRY(memchr(text.data, '/', text.size) ? tr_path_make(text, "", &pattern)
                                           : tr_path_make(tr_str("./"), text.data, &pattern));
  TR_AUTO_BUF paths = {0};
  TR_TRY(tr_files_match_regular(&reader->files, &pattern, &paths));
  tr_variant_t *holder = tr_variant_create("names", tr_str(""), 1);
  if (!(reader->object = (tr_object_t *)holder)) return tr_out_of_memory();
  return tr_paths_sort(&reader->files, tr_buf_str(&paths), holder->items);
}

static tr_status_t read_name(tr_source_reader_t *reader, tr_str_t *out_name) {
  const tr_tensor_t *names = ((tr_variant_t *)reader->object)->items;
  if (reader->cursor.record < names->count) *out_name = tr_tensor_string(names, reader->cursor.record++);
  return TR_OK;
}

static const tr_source_kind_t matching = {{TR_READS_SOURCE}, {match_pattern, .read_string = read_name}};

const tr_kernel_def_t tr_dataset_matching_kernels[] = {
    {"stateful MatchingFilesDataset(patterns: string) -> (handle: variant)", TR_DATASET_KERNEL(&matching)},
    {0},
};
