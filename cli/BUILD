cc_library(
    name = "cli",
    srcs = glob(
        ["*.c"],
        exclude = ["main.c"],
    ),
    hdrs = glob(["*.h"]),
    visibility = [
        "//:__pkg__",
        "//deploy:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//api",
        "//graph:cluster",
        "//io/files",
        "//kernels",
        "//kernels/plugin",
        "//server",
        "//services/jobs",
        "//third_party:jansson",
    ],
)

exports_files(["main.c"])
