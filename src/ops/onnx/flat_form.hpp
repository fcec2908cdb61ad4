// How an sc_graph, which is one list of nodes, holds ONNX's branches and functions. See graph.h.
#pragma once

namespace specconv::onnx {

inline constexpr char kIf[] = "If", kElse[] = "specconv.Else", kEndIf[] = "specconv.EndIf";
inline constexpr char kOwnOpset[] = "specconv.opset";

}  // namespace specconv::onnx
