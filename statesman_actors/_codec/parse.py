"""Read an annotation into a tree of nodes. What cannot be read becomes an `Unsupported` node."""

import builtins
import collections
import enum
import sys
import typing
from collections import abc
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Final,
    ForwardRef,
    Literal,
    NotRequired,
    Required,
    TypeVar,
    get_args,
    get_origin,
)

import attrs
import typing_extensions
from typing_extensions import NoDefault, ReadOnly

from . import models
from .classes import Declared, declared_fields, is_frozen, own_annotations, style_of
from .custom import FieldCodec
from .hooks import Mismatch
from .nodes import (
    ANY,
    Alias,
    Array,
    Choice,
    Coded,
    Field,
    Node,
    Record,
    Row,
    Scalar,
    Table,
    Union,
    Unsupported,
    Wrapper,
    members,
)
from .scalars import SCALARS

_QUALIFIERS = (Annotated, Final, Required, NotRequired, ReadOnly, typing.ClassVar)
_ALIASES = (
    typing_extensions.TypeAliasType,
    getattr(typing, "TypeAliasType", typing_extensions.TypeAliasType),
)
# The classes that each collection is read back as. A Sequence needs two, because [1] != (1,).
_ARRAYS: dict[type, tuple[type, ...]] = {
    list: (list,),
    set: (set,),
    frozenset: (frozenset,),
    collections.deque: (collections.deque,),
    abc.Sequence: (list, tuple),
    abc.MutableSequence: (list,),
    abc.Set: (frozenset,),
    abc.MutableSet: (set,),
}
_TABLES: dict[type, type] = {
    dict: dict,
    abc.Mapping: dict,
    abc.MutableMapping: dict,
    collections.OrderedDict: collections.OrderedDict,
    collections.Counter: collections.Counter,
}


@attrs.frozen
class _Scope:
    """What names and type variables mean at the place where an annotation was written."""

    module: str = "builtins"
    names: dict[str, Any] = attrs.Factory(dict)
    variables: dict[Any, Node] = attrs.Factory(dict)
    record: Node = ANY
    open_aliases: dict[object, Alias] = attrs.Factory(dict)
    enum_values: bool = False  # whether a field holds a member's value in place of the member

    def evaluate(self, reference: str | ForwardRef) -> Any:
        module = getattr(reference, "__forward_module__", None) or self.module
        return eval(_text(reference), vars(sys.modules.get(module, builtins)).copy(), self.names)


def parse(tp: object) -> Node:
    """A tree stands for its type, so a caller with several questions has it read only once."""
    if isinstance(tp, Node):
        return tp
    try:
        return _Parser().parse(tp, _Scope())
    except Exception as error:
        return Unsupported(_name(tp), f"cannot read the type {_name(tp)} ({type(error).__name__})")


class _Parser:
    def __init__(self) -> None:
        self._records: dict[object, Record] = {}

    def parse(self, tp: Any, scope: _Scope) -> Node:
        if tp is Any or tp is object or tp is Final:
            return ANY
        if tp is None or tp is typing.LiteralString:
            return Scalar(NoneType if tp is None else str)
        if tp is typing.Self:
            return scope.record
        if isinstance(tp, str | ForwardRef):
            return self._reference(tp, scope)
        if isinstance(tp, TypeVar):
            return scope.variables.get(tp) or self.parse(_unbound(tp), scope)
        if hasattr(tp, "__supertype__"):
            return self.parse(tp.__supertype__, scope)
        if (marked := models.marked_type(tp)) is not None:
            return self.parse(marked, scope)
        if scope.enum_values and isinstance(tp, enum.EnumType):
            return Union(tuple(_literal(member.value) for member in tp.__members__.values()))  # type: ignore[var-annotated]
        return self._subscripted(tp, scope)

    def _subscripted(self, tp: Any, scope: _Scope) -> Node:
        origin, args = get_origin(tp) or tp, get_args(tp)
        if origin in _QUALIFIERS:
            node = self.parse(args[0], scope)
            codecs = [arg for arg in args[1:] if isinstance(arg, FieldCodec)]
            return _coded(node, codecs[-1]) if codecs else node
        if origin in (Literal, typing_extensions.Literal):
            return Union(tuple(map(_literal, args)))
        if origin is tuple:
            return self._tuple(tp, scope)
        nodes = tuple(self.parse(arg, scope) for arg in args)
        if origin in (typing.Union, UnionType):
            return Union(nodes)
        if isinstance(origin, _ALIASES):
            return self._alias(origin, nodes, scope)
        if not isinstance(origin, type) or getattr(tp, "__unpacked__", False) is True:
            return Unsupported(_name(tp), f"{_name(tp)} is not a type that can be stored")
        if (wrapped := models.wrapped_type(origin, args)) is not None:
            return Wrapper(origin, self.parse(wrapped[0], scope), wrapped[1])
        return _built_in(origin, nodes) or self._record(origin, nodes)

    def _tuple(self, tp: Any, scope: _Scope) -> Node:
        if getattr(tp, "__unpacked__", False):
            return Unsupported("*tuple", "an unpacked tuple cannot be stored")
        args = getattr(tp, "__args__", (Any, ...))
        if args and args[-1] is ...:
            return Array(tuple, self.parse(args[0], scope))
        return Row(tuple(self.parse(arg, scope) for arg in args))

    def _reference(self, reference: str | ForwardRef, scope: _Scope) -> Node:
        text = _text(reference)
        try:
            target = scope.evaluate(reference)
        except Exception as error:
            return Unsupported(
                text,
                f"cannot resolve the annotation {text!r} ({error}); define or import what it "
                "names at module level, not inside a function or under TYPE_CHECKING",
            )
        return self._expand((text, scope.module, *scope.variables.items()), text, target, scope)

    def _alias(self, alias: Any, arguments: tuple[Node, ...], scope: _Scope) -> Node:
        parameters = alias.__type_params__
        names = {item.__name__: item for item in (alias, *parameters)}
        variables = dict(zip(parameters, arguments, strict=False))
        inner = attrs.evolve(scope, module=alias.__module__, names=names, variables=variables)
        return self._expand((alias, arguments), alias.__name__, alias.__value__, inner)

    def _expand(self, key: object, name: str, target: object, scope: _Scope) -> Node:
        if alias := scope.open_aliases.get(key):
            return alias.recur()
        alias = scope.open_aliases[key] = Alias(name)
        alias.define(self.parse(target, scope))
        if alias.recursive:
            return alias
        return scope.open_aliases.pop(key).target

    def _record(self, cls: type, arguments: tuple[Node, ...]) -> Record:
        if (cls, arguments) in self._records:
            return self._records[cls, arguments]
        record = Record(cls, arguments, style_of(cls), is_frozen(cls))
        self._records[cls, arguments] = record
        if declared := declared_fields(cls):
            scopes = self._scopes(cls, arguments, record)
            record.define(self._field(field, record, scopes) for field in declared)
        return record

    def _scopes(self, cls: type, arguments: tuple[Node, ...], record: Record) -> dict[type, _Scope]:
        """The scope of a class and then of each ancestor, with type arguments passed up."""
        nested = {name: item for name, item in vars(cls).items() if _is_type(item)}
        names = nested | {
            item.__name__: item for item in (cls, *vars(cls).get("__type_params__", ()))
        }
        variables = dict(zip(getattr(cls, "__parameters__", ()), arguments, strict=False))
        enum_values = bool(models.setting(cls, "use_enum_values"))
        scope = _Scope(cls.__module__, names, variables, record, enum_values=enum_values)
        scopes = {cls: scope}
        for base in (*vars(cls).get("__orig_bases__", ()), *cls.__bases__):
            origin = get_origin(base) or base
            if isinstance(origin, type) and origin not in scopes and _may_declare_fields(origin):
                passed = tuple(self.parse(arg, scope) for arg in get_args(base))
                for ancestor, inherited in self._scopes(origin, passed, record).items():
                    scopes.setdefault(ancestor, inherited)
        return scopes

    def _field(self, declared: Declared, record: Record, scopes: dict[type, _Scope]) -> Field:
        name, has_default, parameter, annotation, *_ = declared
        owners = [
            cls for cls in record.cls.__mro__ if cls in scopes and name in own_annotations(cls)
        ]
        owner = owners[0] if owners else record.cls
        if models.is_model(record.cls):  # pydantic has resolved its annotations already
            owner = record.cls
        else:
            annotation = own_annotations(owner).get(name, annotation)
        if record.style == "typeddict":
            # A TypedDict copies its bases' annotations, and cannot see into those that are strings.
            owner = [cls for cls in scopes if own_annotations(cls).get(name) is annotation][-1]
            has_default = _is_optional(annotation, scopes[owner], has_default)
        return Field(name, self.parse(annotation, scopes[owner]), has_default, parameter)


def _built_in(cls: type, arguments: tuple[Node, ...]) -> Node | None:
    first, second, *_ = (*arguments, ANY, ANY)
    if cls in SCALARS or issubclass(cls, enum.Enum):
        return Scalar(cls)
    if cls in _ARRAYS:
        return Union(tuple(Array(concrete, first) for concrete in _ARRAYS[cls]))
    if cls in _TABLES:
        value = Scalar(int) if cls is collections.Counter else second
        return Table(_TABLES[cls], Scalar(str) if first == ANY else first, value)
    for base in (str, int, float):
        if issubclass(cls, base) and style_of(cls) == "opaque":
            return Wrapper(cls, Scalar(base), _without_attributes)
    return None


def _without_attributes(value: object) -> object:
    if getattr(value, "__dict__", None):
        raise Mismatch("its attributes would be lost; give the field a codec")
    return value


def _coded(declared: Node, codec: FieldCodec) -> Coded:
    classes = {getattr(member, "cls", object) for member in members(declared)}
    return Coded(
        classes.pop() if len(classes) == 1 else object, declared, codec.encode, codec.decode
    )


def _literal(value: object) -> Node:
    if value is None:
        return Scalar(NoneType)
    if type(value) in (bool, int, str, bytes) or isinstance(value, enum.Enum):
        return Choice(type(value), frozenset([value]))
    return Unsupported("Literal", f"a Literal cannot hold a {type(value).__name__}")


def _unbound(variable: Any) -> object:
    if (default := getattr(variable, "__default__", NoDefault)) is not NoDefault:
        return default
    if variable.__constraints__:
        return typing.Union[variable.__constraints__]  # noqa: UP007
    return variable.__bound__ or Any


def _is_optional(annotation: Any, scope: _Scope, otherwise: bool) -> bool:
    if isinstance(annotation, str | ForwardRef):
        try:
            return _is_optional(scope.evaluate(annotation), scope, otherwise)
        except Exception:
            return otherwise  # Parsing the annotation reports this.
    origin: object = get_origin(annotation)
    if origin in (Required, NotRequired):
        return origin is NotRequired
    if origin in _QUALIFIERS:
        return _is_optional(get_args(annotation)[0], scope, otherwise)
    return otherwise


def _is_type(item: object) -> bool:
    return isinstance(item, (type, *_ALIASES)) or get_origin(item) is not None


def _may_declare_fields(cls: type) -> bool:
    return cls.__module__ not in ("builtins", "typing")


def _text(reference: str | ForwardRef) -> str:
    return reference if isinstance(reference, str) else reference.__forward_arg__


def _name(tp: object) -> str:
    return str(getattr(tp, "__name__", type(tp).__name__))
