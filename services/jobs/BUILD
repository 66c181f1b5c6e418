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
    visibility = visible_from("services/jobs"),
    deps = [
        "//device",
        "//graph/passes",
        "//io/checkpoint",
        "//master",
        "//monitor",
        "//proto:services",
        "//rendezvous/global",
        "//third_party:farmhash",
        "//third_party:sqlite",
        "//third_party:utf8proc",
    ],
)
