"""One module a suite. Its ``run(bench)`` yields Markdown sections."""

SUITES = (
    "compile",
    "scaling",
    "kernel",
    "kernel-kinds",
    "families",
    "recipes",
    "linear-dense",
    "linear-sparse",
    "predict",
    "memory",
    "first-call",
    "estimators",
    "drop-in",
    "selection",
    "general-qps",
    "runner",
    "regret",
    "scale",
    "sweep",
    "other-files",
)
