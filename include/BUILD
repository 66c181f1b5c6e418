cc_library(
    name = "plugin",
    hdrs = ["tryst/plugin.h"],
    includes = ["."],
    visibility = ["//visibility:public"],
)

cc_library(
    name = "tryst",
    hdrs = ["tryst/tryst.h"],
    includes = ["."],
    visibility = ["//visibility:public"],
)

exports_files(glob(["tryst/*.h"]))
