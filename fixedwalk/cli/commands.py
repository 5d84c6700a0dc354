"""What all commands are made of: options in sections, a ``--help`` with examples, and a late import."""

from __future__ import annotations

import functools
import gc
import importlib
import shlex
import textwrap
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

import click

from fixedwalk.support.checks import Option, shown
from fixedwalk.support.errors import FixedwalkError

__all__ = ["chain_option", "command", "machine_option", "options", "output_option", "question_option", "section"]

Decorated = TypeVar("Decorated", bound=Callable[..., Any])

#: The help of every option begins in this column.
_INDENT = 29
_OTHERS = "Other options"


class _OptionMaker(Protocol):
    def __call__(self, *names: str, **settings: Any) -> Callable[[Decorated], Decorated]: ...


class _Option(click.Option):
    def __init__(self, *args: Any, section: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.section = section


class _Command(click.Command):
    def __init__(self, *args: Any, module: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._module = module

    def invoke(self, ctx: click.Context) -> Any:
        _import_for_good(self._module)
        try:
            return super().invoke(ctx)
        except FixedwalkError as error:
            parts = (self._spell(part, at_fault=part is error.args[0]) for part in error.args)
            raise FixedwalkError(*parts) from None

    def _spell(self, part: Any, at_fault: bool) -> Any:
        """Spell a part of an error's message as this command's user would type it, if it is one of its options."""
        options = {option.name: option for option in self.params if isinstance(option, click.Option)}
        if not isinstance(part, Option) or part.name not in options:
            return part
        name = options[part.name].opts[0]
        if part.value is ... or options[part.name].is_flag:
            return name
        if part.key is not None:
            return f"{name} {part.key}={part.value}"
        if not at_fault:
            return f"{name} {shlex.quote(str(part.value))}"
        # A value that was not typed for this option came by another way.
        return f"{name} {shlex.quote(typed)}" if isinstance(typed := self._typed.get(part.name), str) else part

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Refuse a stray argument, and suggest the option for it if it looks like a user's chain."""
        self._typed = self.make_parser(ctx).parse_args(list(args))[0]
        ctx.allow_extra_args = True
        stray = super().parse_args(ctx, args)
        if stray:
            is_chain = ".py" in stray[0] and any(parameter.name == "chain" for parameter in self.params)
            advice = "a chain follows --chain" if is_chain else "every value must follow its option"
            ctx.fail(f"unexpected argument {shown(stray[0])}; {advice}.")
        return stray

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "section", _OTHERS), []).append(record)
        for title in sorted(sections, key=lambda title: title == _OTHERS):
            formatter.write(f"\n{title}:\n")
            for usage, text in sections[title]:
                formatter.write(_entry(usage, text, formatter.width))

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        formatter.write(f"\nExamples:\n{self.epilog}\n")


def _import_for_good(module: str) -> None:
    """Import a module, and hide what exists so far from the garbage collector.

    Searching the objects of NumPy, SciPy and Numba for cycles, as they load and again at exit, would be a quarter of a
    short run. A user's code is loaded later, so its objects are still collected, and its files closed.
    """
    gc.disable()
    try:
        importlib.import_module(module)
    finally:
        gc.freeze()
        gc.enable()


def _entry(usage: str, text: str, width: int) -> str:
    """Set an option beside its help. click would break names such as ``nearest-even`` at their hyphens."""
    first = f"  {usage}  ".ljust(_INDENT)
    return (
        textwrap.fill(text, width, initial_indent=first, subsequent_indent=" " * _INDENT, break_on_hyphens=False) + "\n"
    )


def command(
    name: str, *, module: str, summary: str, examples: Sequence[str]
) -> Callable[[Callable[..., Any]], click.Command]:
    """Make a command whose work is in `module`, which is imported only once the options are read.

    `summary` is its line in the list of commands, and each example is the arguments of a call.
    """
    epilog = "\n".join(f"  fixedwalk {name} {arguments}".rstrip() for arguments in examples)
    return click.command(name, cls=_Command, module=module, short_help=summary, epilog=epilog)


def section(title: str) -> _OptionMaker:
    """Return a stand-in for ``click.option`` whose options are listed under this title."""
    return functools.partial(click.option, cls=_Option, section=title)


chain_option = section("The chain")
machine_option = section("The machine")
question_option = section("The question")
output_option = section("Output")


def options(*decorators: Callable[[Any], Any]) -> Callable[[Decorated], Decorated]:
    """Combine click decorators into one, in the order that ``--help`` lists them."""

    def apply(function: Decorated) -> Decorated:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply
