"""Numba's compiler, driven by hand. No other file uses a private name of Numba's.

Left to itself, Numba optimises every helper and makes machine code of it, and does so again in each of its callers.
Here a helper is only typed and written out for LLVM, once. A kernel links its helpers, and is optimised as a whole.

Code has no run-time library, so it cannot allocate, and passing an array costs no reference count. It divides as NumPy
does, and has no fast-math flags.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import pickle
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeAlias

import llvmlite.binding as llvm
from llvmlite import ir
from numba import extending, types
from numba.core import analysis, cgutils, codegen, compiler, funcdesc, imputils, lowering, rewrites, ssa, typed_passes
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.ir_utils import build_definitions
from numba.core.registry import CPUDispatcher, cpu_target
from numba.core.serialize import dumps
from numba.core.targetconfig import ConfigStack
from numba.core.typing import templates

__all__ = [
    "Dispatcher",
    "LinkedCall",
    "Types",
    "address_of",
    "by_reference",
    "cache_folder",
    "cgutils",
    "global_compiler_lock",
    "indirect_call",
    "linked_call",
    "machine_code",
    "overload",
    "processor",
    "restored",
    "serialised",
]

Types: TypeAlias = tuple[Any, ...]


class LinkedCall(NamedTuple):
    """How to compile a call: its signature, and ``emit(context, builder, signature, values)``."""

    signature: Any
    emit: Callable[[Any, Any, Any, Sequence[Any]], Any]


def overload(function: Callable[..., Any], resolve: Callable[..., LinkedCall | None]) -> None:
    """Let kernels call a function. `resolve` takes the types of the arguments, and returns None if they do not fit."""

    @functools.cache
    def signature_for(arguments: Types) -> Any:
        if (call := resolve(*arguments)) is None:
            return None
        wanted = call.signature.args
        cpu_target.target_context.insert_func_defn([(call.emit, (resolve, wanted), wanted)])
        return call.signature

    class Template(templates.AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, arguments: Types, _keywords: Any) -> Any:
            return signature_for(tuple(map(types.unliteral, arguments)))

        def get_impl_key(self, signature: Any) -> Any:
            return resolve, signature.args

    templates.infer_global(function, types.Function(Template))


# From Python to LLVM


class _Typing:
    """Numba's typing context, with a memory: it would try every overload of an operator at each use, several times."""

    def __getattr__(self, name: str) -> Any:
        return getattr(cpu_target.typing_context, name)

    def resolve_function_type(self, function: Any, arguments: Types, keywords: Any) -> Any:
        return _signature(function, tuple(arguments), **dict(keywords))


@functools.cache
def _signature(function: Any, arguments: Types, **keywords: Any) -> Any:
    return cpu_target.typing_context.resolve_function_type(function, arguments, keywords)


class _Lower(lowering.Lower):  # type: ignore[misc]
    def lower_binop(self, result: Any, expression: Any, operator: Any) -> Any:
        """Skip Numba's search for forms on constant operands, which takes longer than all the rest."""
        signature = _signature(operator, self.fndesc.calltypes[expression].args)
        operands = map(self._cast_var, (expression.lhs, expression.rhs), signature.args)
        emit = self.context.get_function(self.context.typing_context.resolve_value_type(operator), signature)
        return self.context.cast(self.builder, emit(self.builder, tuple(operands)), signature.return_type, result)


class _Library(codegen.JITCodeLibrary):  # type: ignore[misc]
    """One function's code, which stays as it was written unless `machine_code` finalises it."""

    exported: tuple[str, ...]

    def _optimize_functions(self, module: Any) -> None:
        """Leave that to the kernel."""

    def _ensure_finalized(self) -> None:
        """A helper never is."""

    def _get_module_for_linking(self) -> Any:
        return self._final_module

    def _optimize_final_module(self) -> None:
        module = self._final_module
        for value in (*module.functions, *module.global_variables):
            if not value.is_declaration and value.name not in self.exported:
                value.linkage = llvm.Linkage.internal
        passes, builder = self._codegen._module_pass_manager()
        passes.run(module, builder)


def _lowered(function: Callable[..., Any], name: str, arguments: Types, result: Any, *, inline: bool) -> Any:
    """Type a function and write its code, by the few of Numba's passes that kernels need."""
    flags = compiler.Flags()
    flags.error_model = "numpy"
    cpu_target.target_context.refresh()
    context = compiler._make_subtarget(cpu_target.target_context, flags)
    with ConfigStack().enter(flags):
        code = compiler.run_frontend(function)
        code.func_id.func_qualname = name
        analysis.dead_branch_prune(code, arguments)
        rewrites.rewrite_registry.apply("before-inference", SimpleNamespace(func_ir=code, typemap=None, calltypes=None))
        code = ssa.reconstruct_ssa(code)
        code._definitions = build_definitions(code.blocks)
        variables, result, calls, _ = typed_passes.type_inference_stage(_Typing(), context, code, arguments, result)
        code = typed_passes.PreLowerStripPhis()._strip_phi_nodes(code)

        description = funcdesc.PythonFunctionDescriptor.from_specialized_function(
            code, variables, result, calls, mangler=context.mangler, inline=inline, noalias=False, abi_tags=()
        )
        library = _Library(context.codegen(), name)
        with context.push_code_library(library):
            lowered = _Lower(context, library, description, code)
            lowered.lower()
    return lowered


@functools.cache
def linked_call(function: Callable[..., Any], arguments: Types, *, inline: bool) -> LinkedCall:
    """Call a helper, whose code each kernel takes in."""
    lowered = _lowered(function, function.__name__, arguments, None, inline=inline)
    libraries = dict.fromkeys([lowered.library, *lowered.library._linking_libraries])
    return LinkedCall(lowered.fndesc.restype(*arguments), imputils.user_function(lowered.fndesc, libraries))


def indirect_call(signature: Any, find_address: Callable[[], int]) -> LinkedCall:
    """Call code that may not exist yet. The first call asks Python for it. What that raises ends the kernel."""
    result_type, argument_types = signature.return_type, signature.args

    def emit_slot(context: Any, module: Any) -> Any:
        """Return a pointer to the code. It starts at a stub, which corrects it."""
        layout = context.call_conv.get_function_type(result_type, argument_types)
        stub = ir.Function(module, layout, module.get_unique_name("stub"))
        slot = ir.GlobalVariable(module, stub.type, module.get_unique_name("slot"))
        stub.linkage = slot.linkage = "internal"
        slot.initializer = stub

        builder = ir.IRBuilder(stub.append_basic_block())
        python = context.get_python_api(builder)
        held = python.gil_ensure()
        address = python.call_function_objargs(python.unserialize(python.serialize_object(find_address)), [])
        with builder.if_then(cgutils.is_null(builder, address)):
            python.gil_release(held)
            context.call_conv.return_exc(builder)
        builder.store(builder.bitcast(python.long_as_voidptr(address), stub.type), slot)
        python.gil_release(held)
        builder.ret(builder.call(builder.load(slot), stub.args))
        return slot

    def emit(context: Any, builder: Any, _signature: Any, values: Sequence[Any]) -> Any:
        code = builder.load(emit_slot(context, builder.module))
        status, result = context.call_conv.call_function(builder, code, result_type, argument_types, values)
        with builder.if_then(status.is_error, likely=False):
            context.call_conv.return_status_propagate(builder, status)
        return result

    return LinkedCall(signature, emit)


# Machine code


@contextlib.contextmanager
def _without_collecting() -> Iterator[None]:
    """Compiling makes millions of objects. Searching them for cycles would take a fifth of its time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@_without_collecting()
def machine_code(function: Callable[..., Any], name: str, arguments: Types, result: Any) -> Any:
    """Compile a function for `indirect_call`. With no type of `result`, Python can call it too, without its lock."""
    lowered = _lowered(function, name, arguments, result, inline=False)
    context, library, description = lowered.context, lowered.library, lowered.fndesc
    if result is None:
        with context.push_code_library(library):
            lowered.create_cpython_wrapper(release_gil=True)

    library.exported = description.llvm_func_name, description.llvm_cpython_wrapper_name, description.env_name
    library.enable_object_caching()
    library.finalize()
    return compiler.compile_result(
        library=library,
        fndesc=description,
        environment=lowered.env,
        objectmode=False,
        signature=description.restype(*arguments),
        entry_point=context.get_executable(library, description, lowered.env),
    )


def address_of(compiled: Any) -> int:
    """Return where some machine code begins."""
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


def serialised(compiled: Any) -> bytes:
    """Return machine code as `restored` takes it."""
    return bytes(dumps(compiled._reduce()))


def restored(content: bytes) -> Any:
    """Load machine code, without importing the rest of Numba's compiler."""
    return compiler.CompileResult._rebuild(cpu_target.target_context, *pickle.loads(content))


def processor() -> Any:
    """Describe the processor that code is compiled for."""
    return cpu_target.target_context.codegen().magic_tuple()


def cache_folder(function: Callable[..., Any]) -> str | None:
    """Return the first writable one of `NUMBA_CACHE_DIR`, the source's `__pycache__` and the user's cache folder."""
    try:
        return str(FunctionCache(function).cache_path)
    except RuntimeError:
        return None


class Dispatcher(CPUDispatcher):  # type: ignore[misc]
    """Calls the machine code that ``specialise(function, types, None)`` gives for the types of its arguments."""

    def __init__(self, function: Callable[..., Any], specialise: Callable[..., Any]) -> None:
        super().__init__(function, targetoptions={"nopython": True})
        self._specialise = specialise

    @property
    def _numba_type_(self) -> Any:
        """To another kernel, this is the plain function."""
        return cpu_target.typing_context.resolve_value_type(self.py_func)

    def compile(self, arguments: Types) -> Any:
        """Numba calls this for types that it has not met."""
        with global_compiler_lock:
            if arguments not in self.overloads:
                self.add_overload(self._specialise(self.py_func, arguments, None))
            return self.overloads[arguments].entry_point


# Named tuples by reference


class _Reference(types.Type):  # type: ignore[misc]
    def __init__(self, target: Any) -> None:
        super().__init__(f"Reference({target})")
        self.target = target
        self.fields = dict(zip(target.fields, target, strict=True))


extending.register_model(_Reference)(extending.models.OpaqueModel)


@templates.infer_getattr
class _Fields(templates.AttributeTemplate):  # type: ignore[misc]
    key = _Reference

    def generic_resolve(self, reference: _Reference, name: str) -> Any:
        return reference.fields[name]


@extending.lower_getattr_generic(_Reference)  # type: ignore[untyped-decorator]
def _emit_field(context: Any, builder: Any, reference: _Reference, pointer: Any, name: str) -> Any:
    pointer = builder.bitcast(pointer, context.get_value_type(reference.target).as_pointer())
    return builder.load(cgutils.gep_inbounds(builder, pointer, 0, reference.target.fields.index(name)))


def by_reference(record: Any) -> Any:
    """Let a kernel hand a named tuple to its helpers as one pointer. Numba would copy some ten words for each array."""
    return record


def _emit_reference(_context: Any, builder: Any, _signature: Any, values: Sequence[Any]) -> Any:
    return builder.bitcast(cgutils.alloca_once_value(builder, values[0]), cgutils.voidptr_t)


overload(by_reference, lambda record: LinkedCall(_Reference(record)(record), _emit_reference))
