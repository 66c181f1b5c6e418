load("//tools:layers.bzl", "visible_from")

cc_library(
    name = "plugin",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = visible_from("kernels"),
    deps = [
        "//executor:kernel",
        "//include:plugin",
        "//kernels/common",
    ],
)
