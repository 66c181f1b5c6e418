load("//tools:layers.bzl", "visible_from")

PROTOS = glob(["*.proto"])

GENERATED = [name[:-len(".proto")] + ".pb-c." for name in PROTOS]

# What every layer sees, kernels included. The others are kept apart, so that changing one does not rebuild those.
COMMON = [name + ".pb-c." for name in "bundle graph reader summary tensor".split(" ")]

genrule(
    name = "generate",
    srcs = PROTOS,
    outs = [stem + extension for stem in GENERATED for extension in ("c", "h")],
    cmd = "protoc --c_out=$(GENDIR) $(SRCS)",
)

# For server reflection.
genrule(
    name = "describe",
    srcs = PROTOS,
    outs = ["descriptors.pb"],
    cmd = "protoc --descriptor_set_out=$@ --include_imports --include_source_info $(SRCS)",
    visibility = ["//server:__pkg__"],
)

cc_library(
    name = "proto",
    srcs = glob(["*.c"]) + [stem + "c" for stem in COMMON],
    hdrs = glob(["*.h"]) + [stem + "h" for stem in COMMON],
    visibility = visible_from("proto"),
    deps = [
        "//base",
        "//third_party:protobuf_c",
        "//third_party:utf8proc",
    ],
)

cc_library(
    name = "services",
    srcs = [stem + "c" for stem in GENERATED if stem not in COMMON],
    hdrs = [stem + "h" for stem in GENERATED if stem not in COMMON],
    visibility = visible_from("proto"),
    deps = [":proto"],
)
