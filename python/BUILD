# The package's extension module. It sees only the public header, and links to the shared library as any program does.
cc_binary(
    name = "_native.abi3.so",
    srcs = glob(["native/*"]) + ["//:libtryst.so"],
    copts = ["-fvisibility=hidden"],
    linkshared = True,
    deps = ["//include:tryst"],
)

# Debian's shared Expat is the one library that would need glibc 2.36, so the wheel has this build of it.
cc_binary(
    name = "tryst-libexpat.so.1",
    srcs = ["expat_random.c"],
    linkopts = [
        "-Wl,--whole-archive,-l:libexpat.a,--no-whole-archive",
        "-Wl,-Bsymbolic",
        "-fuse-ld=bfd",
    ],
    linkshared = True,
)
