load("//tools:layers.bzl", "visible_from")

cc_library(
    name = "files",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = visible_from("io/files"),
    deps = [
        "//io/s3",
        "//tensor",
        "//third_party:isal",
        "//third_party:snappy",
        "//third_party:zlib",
    ],
)
