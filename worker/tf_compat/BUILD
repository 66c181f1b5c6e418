load("//tools:layers.bzl", "visible_from")

cc_library(
    name = "tf_compat",
    srcs = glob(
        [
            "*.c",
            "*.h",
        ],
        exclude = ["worker_service.h"],
    ),
    hdrs = ["worker_service.h"],
    visibility = visible_from("worker/tf_compat"),
    deps = [
        "//worker",
        "//worker:modules",
    ],
)
