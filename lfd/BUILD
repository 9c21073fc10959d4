package(default_visibility = ["//visibility:public"])

exports_files(["__main__.py"])

py_library(
    name = "lfd",
    srcs = glob(["**/*.py"]),
    data = glob(
        ["**"],
        exclude = [
            "**/*.py",
            "**/__pycache__/**",
            "BUILD",
        ],
    ) + ["@lfd_python//:packages.txt"],  # so that a new version of any library runs the tests again
)

py_binary(
    name = "command",
    srcs = ["__main__.py"],
    main = "__main__.py",
    deps = [":lfd"],
)
