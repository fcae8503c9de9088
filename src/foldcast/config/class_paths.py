"""Names of the form `package.module:Class`, by which settings and options select a user's class."""

import re
from importlib import import_module
from typing import Any

from foldcast.errors import FoldcastError

CLASS_PATH = re.compile(r"\w+(\.\w+)*:\w+")


def import_class(class_path: str, label: str) -> Any:
    """Return the object that `class_path` names. `label` is the subject of the error message.

    Raises:
        FoldcastError: The module cannot be imported, or lacks the name.
    """
    module_name, _, class_name = class_path.partition(":")
    try:
        return getattr(import_module(module_name), class_name)
    except Exception as error:  # A user's module can raise anything.
        raise FoldcastError(
            f"{label} cannot be imported ({type(error).__name__}: {error}); "
            "install its package in foldcast's environment, or add its directory to PYTHONPATH"
        ) from error
