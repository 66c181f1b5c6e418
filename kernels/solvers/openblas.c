#include "kernels/solvers/openblas.h"

#include <semaphore.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/on_demand.h"
#include "base/sync.h"

// dpkg-shlibdeps cannot see this dependency, so deploy/debian/control names the package.
#define LIBRARY "libopenblas.so.0"

// Debian's build has 128 buffers, and a routine holds at most two.
enum { MAX_THREADS_INSIDE = 64 };

tr_openblas_t tr_openblas;

static tr_mutex_t mutex;  // Guards `is_loaded` and `environment`.
static bool is_loaded;
static char **environment;
static sem_t places;

// OpenBLAS takes its settings only from the environment, as it is loaded. Without them it would start a thread for each
// core, and would run its slowest loops on any processor that is newer than itself. setenv is not safe beside other
// threads, so the environment is swapped for a longer copy. That is never freed, since a thread may still be reading
// it.
static tr_status_t open_library(tr_isa_t isa, void **out_library) {
  static char *const core_types[TR_ISA_COUNT] = {
      [TR_ISA_AVX2] = "OPENBLAS_CORETYPE=Haswell", [TR_ISA_AVX512] = "OPENBLAS_CORETYPE=SkylakeX"};
  char **original = environ;
  if (!environment) {
    size_t count = 0;
    while (original && original[count]) count++;
    char **next = environment = tr_alloc_array(count + 3, sizeof *environment);
    if (!environment) return tr_out_of_memory();
    *next++ = "OPENBLAS_NUM_THREADS=1";
    if (core_types[isa]) *next++ = core_types[isa];
    for (size_t i = 0; i < count; i++) *next++ = original[i];
  }
  __atomic_store_n(&environ, environment, __ATOMIC_RELEASE);  // A reader must see the entries.
  *out_library = TR_OPEN_ON_DEMAND(LIBRARY, RTLD_LAZY);
  __atomic_store_n(&environ, original, __ATOMIC_RELEASE);
  return TR_OK;
}

static tr_status_t load(tr_isa_t isa) {
  void *library;
  TR_TRY(open_library(isa, &library));
  int (*get_parallel)(void) = library ? TR_FIND_ON_DEMAND(library, "openblas_get_parallel") : NULL;
  bool is_whole = get_parallel != NULL;
#define FIND(name, symbol) is_whole = is_whole && (routines->name = TR_FIND_ON_DEMAND(library, #symbol));
#define FIND_ALL(member, ...)                                       \
  do {                                                              \
    __typeof__(tr_openblas.member) *routines = &tr_openblas.member; \
    TR_EACH_ROUTINE(FIND, __VA_ARGS__)                              \
  } while (0)
  FIND_ALL(of_f32, s, or, sy);
  FIND_ALL(of_f64, d, or, sy);
  FIND_ALL(of_c64, c, un, he);
  FIND_ALL(of_c128, z, un, he);
  if (!is_whole) return tr_error(TR_FAILED_PRECONDITION, "matrix decompositions need " LIBRARY ": %s", dlerror());
  if (!get_parallel()) {
    return tr_error(TR_FAILED_PRECONDITION,
                    LIBRARY " is OpenBLAS's serial build, which is not thread-safe: install libopenblas0-pthread");
  }
  sem_init(&places, 0, MAX_THREADS_INSIDE);
  is_loaded = true;
  return TR_OK;
}

tr_status_t tr_openblas_load(tr_isa_t isa) {
  tr_lock(&mutex);
  tr_status_t status = is_loaded ? TR_OK : load(isa);
  tr_unlock(&mutex);
  return status;
}

void tr_openblas_enter(void) {
  while (sem_wait(&places)) continue;  // Only a signal makes it fail.
}

void tr_openblas_leave(void) { sem_post(&places); }
