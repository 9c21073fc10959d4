load("//bazel:defs.bzl", "lfd_bundle")

package(default_visibility = ["//visibility:public"])

SHARED = [
    "__init__.py",
    "program.py",
]

PROGRAMS = [file.removesuffix(".py") for file in glob(
    ["*.py"],
    exclude = SHARED,
)]

py_library(
    name = "program",
    srcs = SHARED,
    deps = ["//lfd"],
)

py_library(
    name = "trainers",
    srcs = [name + ".py" for name in PROGRAMS],
    deps = [":program"],
)

[py_binary(
    name = name,
    srcs = [name + ".py"],
    deps = [":program"],
) for name in PROGRAMS]

[lfd_bundle(
    name = name + "_bundle",
    binary = name,
    main = name + ".py",
    program = name,
) for name in PROGRAMS]
