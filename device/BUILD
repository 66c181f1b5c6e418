load("//tools:layers.bzl", "visible_from")

cc_library(
    name = "device",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = visible_from("device"),
    deps = [
        "//tensor",
    ],
)
