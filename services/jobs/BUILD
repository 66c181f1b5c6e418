load("//tools:layers.bzl", "visible_from")

HEADERS = [
    "job.h",
    "jobs.h",
    "loop.h",
]

cc_library(
    name = "jobs",
    srcs = glob(
        [
            "*.c",
            "*.h",
        ],
        exclude = HEADERS,
    ),
    hdrs = HEADERS,
    visibility = visible_from("services/jobs"),
    deps = [
        "//device",
        "//graph/model",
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

cc_library(
    name = "internals",
    testonly = True,
    hdrs = [
        "model_folders.h",
        "store.h",
    ],
    visibility = ["//tests/services/jobs:__pkg__"],
    deps = [":jobs"],
)
