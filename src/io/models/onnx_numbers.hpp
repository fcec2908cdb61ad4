// The numbers of onnx.proto's fields, message by message.
#pragma once

namespace specconv::io::onnx {

enum ModelField {
  kFormatVersion = 1,
  kProducer = 2,
  kProducerVersion = 3,
  kModelDomain = 4,
  kModelVersion = 5,
  kDescription = 6,
  kGraph = 7,
  kOpset = 8,
  kMetadata = 14,
  kFunction = 25
};
enum OpsetField { kOpsetDomain = 1, kVersion = 2 };
enum EntryField { kKey = 1, kValue = 2 };
enum GraphField {
  kNode = 1,
  kGraphName = 2,
  kInitializer = 5,
  kGraphInput = 11,
  kGraphOutput = 12,
  kSparseInitializer = 15
};
enum FunctionField {
  kFunctionName = 1,
  kFunctionInput = 4,
  kFunctionOutput = 5,
  kFunctionNode = 7,
  kFunctionOpset = 9,
  kFunctionDomain = 10,
  kFunctionDefault = 11,
  kFunctionOverload = 13
};
enum NodeField {
  kInput = 1,
  kOutput = 2,
  kNodeName = 3,
  kOp = 4,
  kAttribute = 5,
  kDomain = 7,
  kOverload = 8
};
enum AttributeField {
  kAttributeName = 1,
  kFloat = 2,
  kInt = 3,
  kText = 4,
  kTensor = 5,
  kSubgraph = 6,
  kFloats = 7,
  kInts = 8,
  kTexts = 9,
  kKind = 20,
  kReference = 21
};
enum AttributeKind {
  kIsFloat = 1,
  kIsInt = 2,
  kIsText = 3,
  kIsTensor = 4,
  kIsGraph = 5,
  kIsFloats = 6,
  kIsInts = 7,
  kIsTexts = 8
};
enum TensorField {
  kDims = 1,
  kDataType = 2,
  kFloatData = 4,
  kInt32Data = 5,
  kInt64Data = 7,
  kTensorName = 8,
  kRawData = 9,
  kDoubleData = 10,
  kExternalEntry = 13,
  kLocation = 14
};
enum SparseTensorField { kSparseValues = 1 };
enum DataLocation { kExternal = 1 };
enum ValueField { kValueName = 1, kValueType = 2 };
enum TypeField { kTensorType = 1 };
enum TensorTypeField { kElementType = 1, kShape = 2 };
enum ShapeField { kDim = 1 };
enum DimField { kDimValue = 1, kDimName = 2 };

}  // namespace specconv::io::onnx
