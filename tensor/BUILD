load("//tools:layers.bzl", "visible_from")

cc_library(
    name = "tensor",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = visible_from("tensor"),
    deps = [
        "//base",
        "//base:heap",
        "//proto",
        "//third_party:utf8proc",
    ],
)
