"""specconv as an execution provider of ONNX Runtime."""

import ctypes
import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

__all__ = ["enable", "get_ep_name", "get_ep_names", "get_library_path", "register", "report"]

_CPU = "CPUExecutionProvider"
_OLDEST_RUNTIME = (1, 25)  # earlier ones pass over a plugin's name in `providers`
_enabled_options: dict[str, str] | None = None


def get_library_path() -> str:
    return str(Path(__file__).with_name("libonnxruntime_ep_specconv.so").absolute())


def get_ep_name() -> str:
    return "SpecconvExecutionProvider"


def get_ep_names() -> list[str]:
    return [get_ep_name()]


def register() -> None:
    """Makes the provider's name known to ONNX Runtime. Calling it again does nothing."""
    runtime = _onnx_runtime()
    if all(device.ep_name != get_ep_name() for device in runtime.get_ep_devices()):
        runtime.register_execution_provider_library("specconv", get_library_path())


def enable(**options: str | int) -> None:
    """From now on, every new session that may use the CPU gets the provider, with these options."""
    global _enabled_options
    register()
    wanted = {key: str(value) for key, value in options.items()}
    _check(wanted)
    if _enabled_options is None:
        _wrap_sessions(_onnx_runtime().InferenceSession)
    _enabled_options = wanted


def report() -> str:
    """The parts that the provider took in the latest 64 sessions, and the time in each."""
    read = ctypes.CDLL(get_library_path()).specconv_provider_report
    read.restype = ctypes.c_char_p
    text: bytes | None = read()
    if text is None:
        raise MemoryError
    return text.decode(errors="replace").rstrip() or "No session has used specconv."


def _onnx_runtime() -> Any:
    needs = "specconv's provider needs ONNX Runtime {}.{} or later".format(*_OLDEST_RUNTIME)
    try:
        import onnxruntime
    except ModuleNotFoundError as error:
        raise ImportError(f"{needs}: pip install onnxruntime") from error
    version = onnxruntime.__version__
    if tuple(map(int, version.split(".")[:2])) < _OLDEST_RUNTIME:
        raise ImportError(f"{needs}, but this is {version}: pip install --upgrade onnxruntime")
    return onnxruntime


def _check(options: dict[str, str]) -> None:
    """A session with a bad option would only print that, and go on without the provider."""
    check = ctypes.CDLL(get_library_path()).specconv_provider_check_option
    check.restype = ctypes.c_char_p
    for key, value in options.items():
        if fault := check(key.encode(), value.encode()):
            raise ValueError(fault.decode())


def _wrap_sessions(session_class: Any) -> None:
    """Changing the class itself also reaches its subclasses, and modules that have imported it."""
    start, change = session_class.__init__, session_class.set_providers

    @functools.wraps(start)
    def start_with_provider(
        self: Any,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: Any = None,
        providers: Any = None,
        provider_options: Any = None,
        **others: Any,
    ) -> None:
        lists = _with_provider(providers, provider_options, sess_options)
        start(self, path_or_bytes, sess_options, *lists, **others)

    @functools.wraps(change)
    def change_with_provider(
        self: Any, providers: Any = None, provider_options: Any = None
    ) -> None:
        change(self, *_with_provider(providers, provider_options, self.get_session_options()))

    session_class.__init__, session_class.set_providers = start_with_provider, change_with_provider


def _with_provider(providers: Any, their_options: Any, settings: Any) -> tuple[Any, Any]:
    """Both lists, with ours just before the CPU's own provider."""
    if _must_leave_alone(providers or [], settings):
        return providers, their_options
    listed = list(providers or [_CPU])
    names = [each[0] if isinstance(each, tuple) else each for each in listed]
    place = names.index(_CPU) if _CPU in names else len(names)
    if get_ep_name() in names[:place]:
        return providers, their_options
    options = dict(_enabled_options or {})
    if settings is not None and settings.intra_op_num_threads > 0:
        options.setdefault("threads", str(settings.intra_op_num_threads))

    def around(given: Sequence[Any], ours: Any) -> list[Any]:
        # get_available_providers() lists ours last, where it would be left nothing to take.
        later = [each for i, each in enumerate(given) if i >= place and i not in own_places]
        return [*given[:place], ours, *later]

    own_places = [i for i, name in enumerate(names) if name == get_ep_name()]
    if their_options:
        return around(listed, get_ep_name()), around(their_options, options)
    return around(listed, (get_ep_name(), options)), None


def _must_leave_alone(providers: Any, settings: Any) -> bool:
    if isinstance(providers, str) or not isinstance(providers, Sequence):
        return True  # ONNX Runtime will say what is wrong
    if settings is None:
        return False
    # No file can hold a provider's parts, and a list would replace the providers in the settings.
    return bool(settings.optimized_model_filepath or (settings.has_providers() and not providers))
