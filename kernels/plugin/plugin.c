#include "kernels/plugin/plugin.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>

#include "kernels/plugin/host.h"

static tr_status_t add_kernel(tr_ops_t *ops, const tryst_kernel_t *kernel) {
  TR_REQUIRE(!kernel->compute != !kernel->start, "'%.60s' must have one of compute and start", kernel->signature);
  tr_kernel_def_t def = tr_plugin_kernel_def(kernel);
  const tr_kernel_def_t *kept = tr_arena_copy(&ops->arena, &def, sizeof def);
  if (!kept) return tr_out_of_memory();
  TR_TRY(tr_ops_add(ops, kernel->signature, kept));
  const tr_op_t *op = ops->all.items[ops->all.count - 1];
  for (int i = 0; i < op->inputs.count + op->outputs.count; i++) {
    const tr_arg_def_t *arg = i < op->inputs.count ? &op->inputs.items[i] : &op->outputs.items[i - op->inputs.count];
    TR_REQUIRE(!arg->is_ref, "'%s' of op '%s' is a reference, which a plugin cannot use", arg->name, op->name);
  }
  return TR_OK;
}

static tr_status_t load(tr_ops_t *ops, const char *path) {
  char full_path[PATH_MAX];  // For a bare name, dlopen would search the system's folders and not this one.
  if (!realpath(path, full_path)) return tr_system_error(errno, "cannot find it");
  void *library = dlopen(full_path, RTLD_NOW | RTLD_LOCAL);
  TR_REQUIRE(library, "%s", dlerror());
  const tryst_plugin_t *plugin = dlsym(library, "tryst_plugin");
  TR_REQUIRE(plugin, "it does not define tryst_plugin");
  if (plugin->version != TRYST_PLUGIN_VERSION) {
    return tr_error(TR_FAILED_PRECONDITION, "it was built for version %d of tryst/plugin.h, but this is version %d",
                    plugin->version, TRYST_PLUGIN_VERSION);
  }
  for (const tryst_kernel_t *kernel = plugin->kernels; kernel && kernel->signature; kernel++)
    TR_TRY(add_kernel(ops, kernel));
  return TR_OK;
}

tr_status_t tr_ops_add_plugin(tr_ops_t *ops, const char *path) {
  return tr_status_annotate(load(ops, path), "plugin '%s'", path);
}
