cc_binary(
    name = "tryst",
    srcs = ["//cli:main.c"],
    visibility = ["//visibility:public"],
    deps = [
        "//cli",
        "//third_party:malloc",
    ],
)
