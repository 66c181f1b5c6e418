load("//tools:tests.bzl", "cmocka_tests")

cc_library(
    name = "rig",
    testonly = True,
    srcs = ["rig.c"],
    hdrs = ["rig.h"],
    data = ["counter.pbtxt"],
    deps = [
        "//services/jobs",
        "//tests/cli:checks",
        "//tests/cluster:faults",
    ],
)

cmocka_tests(
    size = "medium",
    data = ["version_1.sql"],
    deps = [
        ":rig",
        "//services/jobs:internals",
        "//third_party:jansson",
        "//third_party:sqlite",
    ],
)
