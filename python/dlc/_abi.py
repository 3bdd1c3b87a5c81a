"""Version 1 of dlc_api.h, for ctypes. The header has the contracts."""

from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_char,
    c_char_p,
    c_double,
    c_int,
    c_int32,
    c_int64,
    c_uint32,
    c_void_p,
)
from enum import IntEnum, IntFlag

VERSION = 1
MAX_RANK = 9

Type = IntEnum("Type", "BOOL U8 U16 U32 U64 I8 I16 I32 I64 F16 BF16 F32 F64 TIME TEXT JSON ARRAY BYTES")
Ability = IntFlag("Ability", "FIT EVALUATE PREDICT GENERATE HAS_WEIGHTS")
EventKind = IntEnum("EventKind", "MESSAGE PROGRESS TOKEN")
Status = IntEnum("Status", "OK FAILED WRONG_USAGE STOPPED MISSING_COLUMN", start=0)


class Array(Structure):
    _fields_ = (
        ("type", c_int32),
        ("rank", c_int32),
        ("shape", c_int64 * MAX_RANK),
        ("values", c_void_p),
        ("strides", POINTER(c_int64)),
    )


class Column(Structure):
    _fields_ = (("name", c_char_p), ("array", Array))


class Table(Structure):
    _fields_ = (("count", c_int64), ("columns", POINTER(Column)))


class Tensor(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type", c_int32),
        ("rank", c_int32),
        ("shape", c_int64 * MAX_RANK),
        ("varying_axes", c_uint32),
        ("declaration", c_char_p),
        ("reader", c_char_p),
        ("column_count", c_int64),
        ("columns", POINTER(c_char_p)),
    )


class Flag(Structure):
    _fields_ = (("name", c_char_p), ("value", c_double))


class Description(Structure):
    _fields_ = (
        ("source", c_char_p),
        ("source_hash", c_char_p),
        ("compiler_version", c_char_p),
        ("abilities", c_uint32),
        ("batch_size", c_int64),
        ("epochs", c_int64),
        ("input_count", c_int64),
        ("output_count", c_int64),
        ("weight_count", c_int64),
        ("metric_count", c_int64),
        ("flag_count", c_int64),
        ("inputs", POINTER(Tensor)),
        ("outputs", POINTER(Tensor)),
        ("weights", POINTER(Tensor)),
        ("metrics", POINTER(Tensor)),
        ("flags", POINTER(Flag)),
        ("tokens", POINTER(Tensor)),
        ("licenses", c_char_p),
    )


class Event(Structure):
    _fields_ = (
        ("kind", c_int32),
        ("token", c_int32),
        ("text", c_char_p),
        ("row", c_int64),
        ("done", c_int64),
        ("total", c_int64),
    )


Listener = CFUNCTYPE(c_int, POINTER(Event))  # its second argument is not needed


class Call(Structure):
    _fields_ = (
        ("options", POINTER(c_char_p)),
        ("data", POINTER(Table)),
        ("validation", POINTER(Table)),
        ("listen", Listener),
        ("user", c_void_p),
    )


class Failure(Structure):
    _fields_ = (("message", c_char * 8192),)


Command = CFUNCTYPE(c_int, c_void_p, POINTER(Call), POINTER(POINTER(Table)), POINTER(Failure))


class Api(Structure):
    _fields_ = (
        ("describe", CFUNCTYPE(c_void_p)),
        ("fit", CFUNCTYPE(c_int, POINTER(Call), POINTER(Failure))),
        ("export_folder", CFUNCTYPE(c_int, POINTER(Call), POINTER(Failure))),
        ("open_model", CFUNCTYPE(c_int, POINTER(Call), POINTER(c_void_p), POINTER(Failure))),
        ("device", CFUNCTYPE(c_char_p, c_void_p)),
        ("labels", CFUNCTYPE(c_void_p, c_void_p)),
        ("save", CFUNCTYPE(c_int, c_void_p, c_char_p, POINTER(Failure))),
        ("close_model", CFUNCTYPE(None, c_void_p)),
        ("open_context", CFUNCTYPE(c_int, c_void_p, POINTER(c_void_p), POINTER(Failure))),
        ("close_context", CFUNCTYPE(None, c_void_p)),
        ("predict", Command),
        ("evaluate", Command),
        ("generate", Command),
        ("free_table", CFUNCTYPE(None, POINTER(Table))),
    )
