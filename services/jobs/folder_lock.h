#pragma once

#include "io/files/files.h"

// Makes the folder if need be, and keeps it for the caller until `out_lock` is closed or the process ends. ABORTED if
// another `holder`, such as a "master", has it.
tr_status_t tr_folder_lock(const tr_files_t *files, const char *folder, const char *holder, tr_file_t *out_lock);
