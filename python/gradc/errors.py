"""The package's own exceptions."""


class CompileError(Exception):
    """The compiler refused a graph. The message names the file, the node and the cause."""


class ExportError(Exception):
    """A module does something that a graph cannot, or whose gradients would differ from PyTorch's."""
