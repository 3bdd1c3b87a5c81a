// Reads ONNX files, with protobuf-c and the messages of onnx.proto.
#pragma once

#include "import/graph/foreign.h"

ForeignReader onnx_read;
