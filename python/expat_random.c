// Expat seeds its hash tables with a function that glibc has only from version 2.36.
#include <stddef.h>
#include <sys/random.h>

__attribute__((visibility("hidden"))) void arc4random_buf(void *buffer, size_t size) {
  if (getentropy(buffer, size) != 0) __builtin_abort();
}
