load("//tools:layers.bzl", "visible_from")

cc_library(
    name = "monitor",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = visible_from("monitor"),
    deps = [
        "//proto:services",
        "//third_party:jansson",
        "//third_party:sodium",
        "//third_party:utf8proc",
    ],
)
