load("//tools:layers.bzl", "visible_from")

PROTOS = glob(["*.proto"])

GENERATED = [name[:-len(".proto")] + ".pb-c." for name in PROTOS]

genrule(
    name = "generate",
    srcs = PROTOS,
    outs = [stem + extension for stem in GENERATED for extension in ("c", "h")],
    cmd = "protoc --c_out=$(GENDIR) $(SRCS)",
)

cc_library(
    name = "proto",
    srcs = glob(["*.c"]) + [stem + "c" for stem in GENERATED],
    hdrs = glob(["*.h"]) + [stem + "h" for stem in GENERATED],
    visibility = visible_from("proto"),
    deps = [
        "//base",
        "//third_party:protobuf_c",
        "//third_party:utf8proc",
    ],
)
