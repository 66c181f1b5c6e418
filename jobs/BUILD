load("//tools:layers.bzl", "visible_from")

cc_library(
    name = "jobs",
    srcs = glob(
        [
            "*.c",
            "*.h",
        ],
        exclude = ["jobs.h"],
    ),
    hdrs = ["jobs.h"],
    visibility = visible_from("jobs"),
    deps = [
        "//kernels/bundle",
        "//master",
        "//monitor",
        "//proto:services",
        "//third_party:sqlite",
        "//third_party:utf8proc",
    ],
)
