"""Links one ELF object into a shared library, for x86-64 or 64-bit Arm, so that no linker need be installed.

The library has two segments: code and tables, and then data. Each C function that the object calls gets a stub,
which jumps through a slot that the dynamic loader fills. There are no section headers, which only tools read.
"""

import struct
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SECTION = struct.Struct("<IIQQQQIIQQ")
_SEGMENT = struct.Struct("<IIQQQQQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_RELOCATION = struct.Struct("<QIIq")

_SYMBOL_TABLE, _RELOCATIONS, _NO_BITS = 2, 4, 8  # types of sections
_WRITABLE, _ALLOCATED = 1, 2  # their flags
_LOAD, _DYNAMIC, _STACK = 1, 2, 0x6474E551  # types of segments
_CODE, _DATA = 0b101, 0b110  # their permissions
_TAGS = {
    "needed": 1, "hash": 4, "strings": 5, "symbols": 6, "relocations": 7, "relocations size": 8,
    "relocation size": 9, "strings size": 10, "symbol size": 11, "name": 14, "flags": 0x6FFFFFFB, "end": 0,
}  # fmt: skip
_SHARED_OBJECT = 3
_GLOBAL_FUNCTION = 0x12
_NEVER_UNLOAD = 8
_SEGMENTS = 4
_PAGE = 1 << 16  # the largest that Arm systems use

# Gives the bits to put in a 32-bit word, from the address that is meant and that of the word.
Patch = Callable[[int, int], int]


def _distance(target: int, place: int) -> int:
    return (target - place) & 0xFFFF_FFFF


def _arm_branch(target: int, place: int) -> int:
    return (target - place) >> 2 & 0x3FF_FFFF


def _arm_page(target: int, place: int) -> int:
    pages = (target >> 12) - (place >> 12)
    return (pages & 3) << 29 | (pages >> 2 & 0x7_FFFF) << 5


def _arm_low_bits(scale: int) -> Patch:
    return lambda target, _: (target & 0xFFF) >> scale << 10


class _Processor(NamedTuple):
    patches: Mapping[int, Patch]  # by type of relocation
    slot_relocation: int
    stub: Callable[[int, int], bytes]  # from the addresses of its slot and of itself


_PROCESSORS = {
    62: _Processor(
        {2: _distance, 4: _distance},
        6,
        lambda slot, place: b"\xff\x25" + struct.pack("<I", _distance(slot, place + 6)),  # jmp *slot(%rip)
    ),
    183: _Processor(
        {275: _arm_page, 282: _arm_branch, 283: _arm_branch, 261: _distance}
        | {kind: _arm_low_bits(scale) for kind, scale in {277: 0, 278: 0, 284: 1, 285: 2, 286: 3, 299: 4}.items()},
        1025,
        lambda slot, place: struct.pack("<II", 0x5800_0010 | (slot - place) << 3, 0xD61F_0200),  # ldr x16; br x16
    ),
}
_STUB_SIZE = 8


class _Section(NamedTuple):
    name: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


class _Symbol(NamedTuple):
    name: str
    section: int  # 0 if it is undefined
    value: int


class _Object:
    def __init__(self, code: bytes) -> None:
        self.code = code
        self.identity, _, self.machine, *_, start, _, _, _, _, _, count, _ = _HEADER.unpack_from(code)
        self.sections = [_Section(*_SECTION.unpack_from(code, start + n * _SECTION.size)) for n in range(count)]
        (table,) = (section for section in self.sections if section.type == _SYMBOL_TABLE)
        names = self.content(self.sections[table.link])
        self.symbols = [
            _Symbol(names[name : names.index(0, name)].decode(), section, value)
            for name, _, _, section, value, _ in _SYMBOL.iter_unpack(self.content(table))
        ]

    def content(self, section: _Section) -> bytes:
        return bytes(section.size) if section.type == _NO_BITS else self.code[section.offset :][: section.size]


class _Image(bytearray):
    """The library, in which every byte's offset is also its address."""

    def add(self, content: bytes, alignment: int = 8) -> int:
        self.extend(bytes(-len(self) % max(alignment, 1)) + content)
        return len(self) - len(content)

    def put(self, place: int, content: bytes) -> None:
        self[place : place + len(content)] = content

    def add_sections(self, source: _Object, flags: int) -> dict[int, int]:
        return {
            number: self.add(source.content(section), section.alignment)
            for number, section in enumerate(source.sections)
            if section.flags & (_ALLOCATED | _WRITABLE) == flags
        }


def shared_library(code: bytes, name: str, exports: Mapping[str, str], needed: Sequence[str]) -> bytes:
    """`exports` gives, for each name that the library exports, the object's function that it stands for."""
    source = _Object(code)
    processor = _PROCESSORS[source.machine]
    imports = [symbol.name for symbol in source.symbols if symbol.name and not symbol.section]
    names = ["", *imports, *exports]
    strings = _Image()
    offsets = {text: strings.add(text.encode() + b"\0", 1) for text in (*names, name, *needed)}

    image = _Image(_HEADER.size + _SEGMENTS * _SEGMENT.size)
    places = {
        "strings": image.add(bytes(strings)),
        "hash": image.add(_hash_table(names)),
        "symbols": image.add(bytes(len(names) * _SYMBOL.size)),
        "relocations": image.add(bytes(len(imports) * _RELOCATION.size)),
    }
    starts = image.add_sections(source, _ALLOCATED)
    stubs = {each: image.add(bytes(_STUB_SIZE)) for each in imports}
    code_size = len(image)
    slots = image.add(bytes(8 * len(imports)), _PAGE)
    starts |= image.add_sections(source, _ALLOCATED | _WRITABLE)

    for number, each in enumerate(imports):
        slot = slots + 8 * number
        image.put(stubs[each], processor.stub(slot, stubs[each]))
        relocation = _RELOCATION.pack(slot, processor.slot_relocation, number + 1, 0)
        image.put(places["relocations"] + number * _RELOCATION.size, relocation)
    addresses = [stubs.get(symbol.name) or starts.get(symbol.section, 0) + symbol.value for symbol in source.symbols]
    _relocate(image, source, starts, addresses)
    defined = {symbol.name: address for symbol, address in zip(source.symbols, addresses, strict=True)}
    for number, each in enumerate(names[1:], 1):
        value = defined[exports[each]] if each in exports else 0
        symbol = _SYMBOL.pack(offsets[each], _GLOBAL_FUNCTION, 0, each in exports, value, 0)
        image.put(places["symbols"] + number * _SYMBOL.size, symbol)

    facts = {
        "name": offsets[name],
        "strings size": len(strings),
        "symbol size": _SYMBOL.size,
        "relocations size": len(imports) * _RELOCATION.size,
        "relocation size": _RELOCATION.size,
        "flags": _NEVER_UNLOAD,
        "end": 0,
    }
    tags = [*(("needed", offsets[each]) for each in needed), *places.items(), *facts.items()]
    dynamic = image.add(b"".join(struct.pack("<QQ", _TAGS[tag], value) for tag, value in tags))
    segments = [
        (_LOAD, _CODE, 0, code_size, _PAGE),
        (_LOAD, _DATA, slots, len(image) - slots, _PAGE),
        (_DYNAMIC, _DATA, dynamic, len(image) - dynamic, 8),
        (_STACK, _DATA, 0, 0, 16),
    ]
    image.put(0, _headers(source, segments))
    return bytes(image)


def _relocate(image: _Image, source: _Object, starts: Mapping[int, int], addresses: Sequence[int]) -> None:
    patches = _PROCESSORS[source.machine].patches
    for section in source.sections:
        if section.type == _RELOCATIONS and section.info in starts:
            for offset, kind, symbol, addend in _RELOCATION.iter_unpack(source.content(section)):
                place = starts[section.info] + offset
                (word,) = struct.unpack_from("<I", image, place)
                struct.pack_into("<I", image, place, word | patches[kind](addresses[symbol] + addend, place))


def _headers(source: _Object, segments: Sequence[tuple[int, int, int, int, int]]) -> bytes:
    sizes = _HEADER.size, _SEGMENT.size, len(segments), _SECTION.size, 0, 0
    header = _HEADER.pack(source.identity, _SHARED_OBJECT, source.machine, 1, 0, _HEADER.size, 0, 0, *sizes)
    return header + b"".join(
        _SEGMENT.pack(kind, permissions, start, start, start, size, size, alignment)
        for kind, permissions, start, size, alignment in segments
    )


def _hash_table(names: Sequence[str]) -> bytes:
    """The System V table, by which the dynamic loader finds a symbol."""
    buckets, chains = [0] * len(names), [0] * len(names)
    for number, name in enumerate(names):
        value = 0
        for byte in name.encode():
            value = (value << 4) + byte
            value = (value ^ value >> 24 & 0xF0) & 0x0FFF_FFFF
        chains[number], buckets[value % len(names)] = buckets[value % len(names)], number
    return struct.pack(f"<{2 + 2 * len(names)}I", len(names), len(names), *buckets, *chains)
