load("//tools:layers.bzl", "visible_from")

cc_library(
    name = "base",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    linkopts = [
        "-lm",
        "-pthread",
    ],
    visibility = visible_from("base"),
    deps = [
        "//third_party:xxhash",
    ],
)
