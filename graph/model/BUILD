filegroup(
    name = "files",
    srcs = glob([
        "*.c",
        "*.h",
    ]),
    visibility = ["//api:__pkg__"],
)
