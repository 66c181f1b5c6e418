load("//tools:layers.bzl", "visible_from")

cc_library(
    name = "checkpoint",
    srcs = glob(
        [
            "*.c",
            "*.h",
        ],
        exclude = [
            "bundle.h",
            "encoder.h",
            "scanner.h",
            "shards.h",
            "slice.h",
            "stored.h",
        ],
    ),
    hdrs = [
        "bundle.h",
        "encoder.h",
        "scanner.h",
        "shards.h",
        "slice.h",
        "stored.h",
    ],
    visibility = visible_from("io/checkpoint"),
    deps = [
        "//io/files",
        "//io/s3",
        "//third_party:snappy",
    ],
)
