cc_binary(
    name = "tryst",
    srcs = ["//cli:main.c"],
    visibility = ["//visibility:public"],
    deps = [
        "//cli",
        "//third_party:malloc",
    ],
)

# Without mimalloc: a library must leave the choice of malloc to its program.
cc_binary(
    name = "libtryst.so",
    additional_linker_inputs = ["//api:exports.map"],
    features = ["-supports_start_end_lib"],
    linkopts = [
        "-Wl,-soname,libtryst.so.0",
        "-Wl,--version-script,$(location //api:exports.map)",
        "-Wl,--no-undefined",
        "-fuse-ld=bfd",  # Gold would list private thread-local variables among the dynamic symbols.
        "-Wl,--gc-sections",
        "-Wl,-z,nodelete",  # gRPC's threads may outlive the last client.
    ],
    linkshared = True,
    visibility = ["//visibility:public"],
    deps = [
        "//third_party:shared_abseil",  # do not sort
        "//api",
    ],
)

genrule(
    name = "pkg_config",
    srcs = [
        "//api:tryst.pc.in",
        "//include:tryst/tryst.h",
    ],
    outs = ["tryst.pc"],
    cmd = """
        version=$$(sed -n 's/^#define TRYST_VERSION "\\(.*\\)"/\\1/p' $(location //include:tryst/tryst.h))
        sed s/@VERSION@/$$version/ $(location //api:tryst.pc.in) > $@
    """,
    visibility = ["//visibility:public"],
)
