cc_library(
    name = "plugin",
    hdrs = ["tryst/plugin.h"],
    includes = ["."],
    visibility = ["//visibility:public"],
)
