load("//tools:layers.bzl", "visible_from")

cc_library(
    name = "s3",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = visible_from("io/s3"),
    deps = [
        "//base:on_demand",
        "//tensor",
        "//third_party:crypto",
        "//third_party:expat",
        "//third_party:inih",
    ],
)
