load("//tools:layers.bzl", "visible_from")

cc_library(
    name = "bundle",
    srcs = glob(
        [
            "*.c",
            "*.h",
        ],
        exclude = [
            "bundle.h",
            "slice.h",
        ],
    ),
    hdrs = [
        "bundle.h",
        "slice.h",
    ],
    visibility = visible_from("kernels"),
    deps = [
        "//kernels/common",
        "//kernels/files",
        "//third_party:snappy",
    ],
)
