"""A PyTorch step as a `NativeStep`. Its recording runs under ``vmap``; a step that branches runs chain by chain."""

from __future__ import annotations

import contextlib
import platform
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from fixedwalk.arithmetic.formats import NAMED_FORMATS
from fixedwalk.backends.stepper import Floats
from fixedwalk.frontends.names import coordinate_names
from fixedwalk.frontends.native import AS_WRITTEN, NativeStep, NoTwinError, Variant, packed, unpacked
from fixedwalk.frontends.numpy.mistakes import sentence_of
from fixedwalk.frontends.torch.internals import pytree
from fixedwalk.frontends.torch.recording import Recording
from fixedwalk.frontends.torch.widening import WideMode, as_array, type_name
from fixedwalk.frontends.tracing.source_lines import line_of, line_of_error
from fixedwalk.ir.instructions import Line
from fixedwalk.ir.rounded_data import RoundedData
from fixedwalk.support.checks import Option, shown
from fixedwalk.support.errors import InputError
from fixedwalk.support.tracing_lock import TRACING

__all__ = ["TorchStep"]

#: In units of `Side.cost`, the work of calling one operation.
_CALL_WORK = 10_000
#: A batch makes about so many numbers in a step, with no more than so many chains, and returns so many in a call.
_BATCH_NUMBERS, _MOST_CHAINS, _CALL_NUMBERS = 2**22, 1024, 2**19
#: The recording must agree with so many steps.
_CHECKED_STEPS = 8


def _device(device: Any, leaves: Sequence[Any]) -> Any:
    try:
        return torch.empty(0, device={"gpu": "cuda", None: leaves[0].device}.get(device, device)).device
    except (RuntimeError, AssertionError, TypeError):
        raise InputError(Option("device", device), " is none of PyTorch's here; give cpu, or leave it out.") from None


def _names(state: Any) -> dict[str, tuple[int, ...]]:
    """Name each leaf by its path, such as ``layer.weights``. A bare tensor is ``x``."""
    names = {}
    for path, leaf in pytree.tree_leaves_with_path(state):
        name = ".".join(str(entry).strip(".[]'") for entry in path)
        name = name if name[:1].isidentifier() else f"x.{name}".rstrip(".")
        names[name] = (*leaf.shape, 2) if leaf.is_complex() else tuple(leaf.shape)
    return names


def _agree(ours: Sequence[Any], theirs: Sequence[Any]) -> bool:
    first, second = (packed([as_array(x) for x in leaves], 0) for leaves in (ours, theirs))
    return np.array_equal(first, second, equal_nan=True)


class TorchStep(NativeStep):
    """Its draws come from PyTorch's own generator, which is left as it was found."""

    reported = True

    def __init__(self, step: Callable[[Any], Any], state: Any, format: str | None, device: Any) -> None:
        self.arguments = step, state, format, device
        self._step, self.line = step, line_of(step)
        leaves, self._layout = pytree.tree_flatten(state)
        self._device = _device(device, leaves)
        self._models = [as_array(leaf) for leaf in leaves]
        self.start, self.names = packed(self._models, 0), _names(state)
        self.coordinate_names = coordinate_names(self.names)
        self._format = format and getattr(torch, format, None)
        if format and not isinstance(self._format, torch.dtype):
            raise InputError(Option("format", format), " is no type of PyTorch's; give one like bfloat16.")

        # The step is given the types that it returns, as it is in a plain loop.
        leaves = self._stored([leaf.to(self._device) for leaf in leaves])
        self._types = [leaf.dtype for leaf in self._plain(leaves, 0)]
        leaves = [leaf[0] for leaf in self._leaves(self.start[None], None)]
        self._recording = recording = self._recorded(leaves)
        self._batched = not recording.branches and self._replays(leaves)
        self._describe(recording)

    def _describe(self, recording: Recording) -> None:
        reals = [x for x in (*recording.made, *recording.data.values()) if x.is_floating_point() or x.is_complex()]
        self.precision = min((1 - int(np.log2(torch.finfo(x.dtype).eps)) for x in reals), default=53)
        self.whole = not any(dtype.is_floating_point or dtype.is_complex for dtype in self._types)
        self.rounded_data, self.draw_bits, self.no_twin = RoundedData(), {}, None
        for tensor in recording.data.values():
            if (name := type_name(tensor.dtype)) in NAMED_FORMATS and name != "float64":
                self.rounded_data.add(as_array(tensor), NAMED_FORMATS[name])

        device = torch.cuda.get_device_name(self._device) if self._device.type == "cuda" else str(self._device)
        own = next((dtype for dtype in self._types if dtype.is_floating_point), self._types[0])
        self.facts = {
            "library": f"PyTorch {torch.__version__}",
            "device": platform.machine() if device == "cpu" else device,
            "type": type_name(own),
        }
        numbers = sum(tensor.numel() for tensor in recording.made)
        chains = int(np.clip(_BATCH_NUMBERS // numbers, 16, _MOST_CHAINS)) if self._batched else 4
        self.batch = chains, int(np.clip(_CALL_NUMBERS // chains // len(self.start), 1, 64))
        self.cost = numbers / 2 + _CALL_WORK * len(recording.calls) / (chains if self._batched else 1)
        try:
            self.advance(Variant("float64"), 0, range(2), range(1), np.tile(self.start, (2, 1)))
        except NoTwinError as error:
            self.no_twin = str(error)

    @contextlib.contextmanager
    def _seeded(self, *seed: int) -> Iterator[None]:
        on_cpu = self._device.type == "cpu"
        with TRACING, torch.random.fork_rng([] if on_cpu else [self._device], device_type=self._device.type):
            number = int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0])
            (torch.default_generator if on_cpu else torch).manual_seed(number)
            yield

    def _stored(self, leaves: Sequence[Any]) -> list[Any]:
        return [leaf.to(self._format) if self._format and leaf.is_floating_point() else leaf for leaf in leaves]

    def _called(self, leaves: Sequence[Any]) -> list[Any]:
        try:
            result = self._step(pytree.tree_unflatten([leaf.clone() for leaf in leaves], self._layout))
        except NoTwinError:
            raise
        except Exception as error:
            raise InputError(f"{line_of_error(error, self.line)}: {sentence_of(error)}.") from error
        after, layout = pytree.tree_flatten(result)
        if layout != self._layout or [getattr(x, "shape", None) for x in after] != [x.shape for x in leaves]:
            raise InputError(f"{self.line}: the step returned {shown(result)}; return tensors like those of its state.")
        return self._stored([leaf.detach() for leaf in after])

    def _plain(self, leaves: Sequence[Any], seed: int) -> list[Any]:
        with self._seeded(seed):
            return self._called(leaves)

    def _recorded(self, leaves: Sequence[Any]) -> Recording:
        with self._seeded(0), Recording(leaves, self.line) as recording:
            recording.finish(after := self._called(leaves))
        if not _agree(after, self._plain(leaves, 0)):
            raise InputError(
                f"{self.line}: two steps from one state and one seed differ; keep all that changes in the state, and "
                "draw from PyTorch's default generator."
            )
        return recording  # type: ignore[no-any-return]

    def _replays(self, leaves: Sequence[Any]) -> bool:
        """Tell whether the recording gives the step's own bits, and can take many chains at once."""
        recording = self._recording
        for seed in range(1, 1 + _CHECKED_STEPS):
            with self._seeded(seed), torch.no_grad():
                replayed = recording.replay(leaves, recording.data, None, None)
            if not _agree(replayed, leaves := self._plain(leaves, seed)):
                return False
        try:
            with self._seeded(0):
                self._stepper(AS_WRITTEN, batched=True)([torch.stack([leaf, leaf]) for leaf in leaves])
        except RuntimeError:
            return False
        return True

    def _leaves(self, states: Floats, widening: WideMode | None) -> list[Any]:
        types = self._types if widening is None else map(widening.widened, self._types)
        arrays = zip(unpacked(states, self._models), types, strict=True)
        return [torch.tensor(array, device=self._device).to(dtype) for array, dtype in arrays]

    def _stepper(self, variant: Variant, *, batched: bool) -> Callable[[list[Any]], list[Any]]:
        """Return the step of a batch."""
        widening = WideMode(variant, self.rounded_data) if variant.width else None

        def one_by_one(leaves: list[Any]) -> list[Any]:
            with widening or contextlib.nullcontext():
                after = [self._called(chain) for chain in zip(*leaves, strict=True)]
            return [torch.stack(parts) for parts in zip(*after, strict=True)]

        if not batched:
            return one_by_one
        data = {k: x if widening is None else widening.data(x) for k, x in self._recording.data.items()}
        replay = torch.vmap(self._recording.replay, (0, None, None, None), randomness="different")
        rounds_state = variant.parts is not None and "state" not in variant.parts

        def at_once(leaves: list[Any]) -> list[Any]:
            with torch.no_grad():
                after = zip(replay(leaves, data, widening, variant.parts), self._types, leaves, strict=True)
                return [(new.to(own) if rounds_state else new).to(old.dtype) for new, own, old in after]

        return at_once

    def parts(self) -> Mapping[str, Line | None]:
        return {"state": None, **{str(call.line): call.line for call in self._recording.calls}} if self._batched else {}

    def advance(self, variant: Variant, seed: int, chains: range, steps: range, states: Floats) -> Floats:
        step = self._stepper(variant, batched=self._batched)
        leaves = self._leaves(states, WideMode(variant, self.rounded_data) if variant.width else None)
        path = []
        for number in steps:
            # A step whose draws are not those of its twin's then parts them no further.
            with self._seeded(seed, chains.start, number):
                path.append(leaves := step(leaves))
        return packed([as_array(torch.stack(parts, 1)) for parts in zip(*path, strict=True)], 2)

    def to_user(self, states: Floats) -> NDArray[Any]:
        return states.astype(np.int64) if self.whole else states
