// An exclusive lock on a folder, which also holds between processes. It is the file FOLDER/HOLDER.lock.
#pragma once

#include "io/files/files.h"

// Makes the folder if need be, and locks it until `out_lock` is closed or the process ends. `holder` says what takes
// the lock, such as "master". Fails with ABORTED if another holder of that name has it.
tr_status_t tr_folder_lock(const tr_files_t *files, const char *folder, const char *holder, tr_file_t *out_lock);
