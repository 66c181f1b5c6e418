load("//tools:layers.bzl", "visible_from")

PUBLIC_HEADERS = [
    "eager.h",
    "enqueue_request.h",
    "options.h",
    "paths.h",
]

cc_library(
    name = "eager",
    srcs = glob(
        [
            "*.c",
            "*.h",
        ],
        exclude = PUBLIC_HEADERS,
    ),
    hdrs = PUBLIC_HEADERS,
    visibility = visible_from("services/eager"),
    deps = [
        "//master",
        "//monitor",
        "//proto:services",
        "//worker",
    ],
)
