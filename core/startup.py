"""Short cuts into and out of `rlbuf train`, which hold until other people's code is loaded."""

import atexit
import gc
import os
import sys

_META = "torch._meta_registrations"  # a quarter of torch's import; for meta tensors and tracing
_is_alone = False


def import_with_torch(module: str) -> None:
    """Quickly, and without a part of torch that our own code never needs."""
    global _is_alone
    if "torch" not in sys.modules:
        sys.modules[_META], _is_alone = type(sys)(_META), True
        gc.disable()
        __import__(module)
        del sys.modules[_META]
        gc.freeze()
        gc.enable()


def admit(module: str) -> None:
    """Before this is imported. Others' code finds torch whole, and Python's usual exit."""
    global _is_alone
    if _is_alone and not module.startswith(("rlbuf.", "gymnasium.")):
        _is_alone = False
        __import__(_META)


def leave(end: BaseException | None) -> None:
    """After success, exit without taking the modules apart. A profiler has yet to report."""
    if _is_alone and getattr(end, "code", 1) == 0 and not (sys.gettrace() or sys.getprofile()):
        atexit._run_exitfuncs()
        os._exit(0)
