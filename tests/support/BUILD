cc_library(
    name = "support",
    testonly = True,
    srcs = ["support.c"],
    hdrs = ["support.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//base",
        "//third_party:cmocka",
    ],
)
