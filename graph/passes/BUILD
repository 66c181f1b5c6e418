load("//tools:layers.bzl", "visible_from")

cc_library(
    name = "passes",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = visible_from("graph/passes"),
    deps = ["//graph"],
)
