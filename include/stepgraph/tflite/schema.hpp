// The part of TensorFlow Lite's schema that is read: fields by their number, and enumerations.
#pragma once

#include <cstdint>
#include <string_view>

#include "stepgraph/core/text.hpp"
#include "stepgraph/tflite/flat_table.hpp"

namespace stepgraph::detail::tflite_import::schema {

inline constexpr std::string_view identifier = "TFL3";
inline constexpr u32 version = 3;

namespace model {
inline constexpr Field version{0, "Model.version"}, operator_codes{1, "Model.operator_codes"},
    subgraphs{2, "Model.subgraphs"}, buffers{4, "Model.buffers"};
}
namespace subgraph {
inline constexpr Field tensors{0, "SubGraph.tensors"}, inputs{1, "SubGraph.inputs"},
    outputs{2, "SubGraph.outputs"}, operators{3, "SubGraph.operators"};
}
namespace tensor {
inline constexpr Field shape{0, "Tensor.shape"}, type{1, "Tensor.type"}, buffer{2, "Tensor.buffer"},
    name{3, "Tensor.name"}, quantization{4, "Tensor.quantization"},
    is_variable{5, "Tensor.is_variable"}, sparsity{6, "Tensor.sparsity"},
    external_buffer{10, "Tensor.external_buffer"};
}
namespace quantization {
inline constexpr Field scale{2, "Quantization.scale"}, zero_point{3, "Quantization.zero_point"},
    details_type{4, "Quantization.details"}, axis{6, "Quantization.quantized_dimension"};
}
namespace buffer {
inline constexpr Field data{0, "Buffer.data"}, offset{1, "Buffer.offset"}, size{2, "Buffer.size"};
}
namespace operator_code {
inline constexpr Field old_code{0, "OperatorCode.deprecated_builtin_code"},
    custom_code{1, "OperatorCode.custom_code"}, code{3, "OperatorCode.builtin_code"};
}
namespace operation {
inline constexpr Field code_index{0, "Operator.opcode_index"}, inputs{1, "Operator.inputs"},
    outputs{2, "Operator.outputs"}, options_type{3, "Operator.builtin_options_type"},
    options{4, "Operator.builtin_options"};
}

// The options of convolutions and poolings start alike. Each pair is for columns, and then rows.
inline constexpr Field padding{0, "padding"}, strides{1, "stride"}, pool_sizes{3, "filter size"},
    conv_dilations{4, "dilation"}, depthwise_dilations{5, "dilation"};
inline constexpr Field weights_format{1, "weights_format"}, beta{0, "beta"};
constexpr Field activation(u32 number) { return {number, "fused_activation_function"}; }

enum Padding : std::int8_t { same, valid };
enum Activation : std::int8_t { no_activation, relu, relu_n1_to_1, relu6 };
enum Type : std::int8_t { int32 = 2, int8 = 9 };
inline constexpr std::int32_t custom_operator = 32;

// By their values, from 0.
inline constexpr std::string_view activation_names = "NONE RELU RELU_N1_TO_1 RELU6 TANH SIGN_BIT ";
inline constexpr std::string_view type_names =
    "FLOAT32 FLOAT16 INT32 UINT8 INT64 STRING BOOL INT16 COMPLEX64 INT8 FLOAT64 COMPLEX128 UINT64 "
    "RESOURCE VARIANT UINT32 UINT16 INT4 BFLOAT16 INT2 UINT4 FLOAT8_E4M3FN FLOAT8_E5M2 ";
inline constexpr std::string_view operator_names =
    "ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE "
    "EMBEDDING_LOOKUP FLOOR FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D "
    "LOCAL_RESPONSE_NORMALIZATION LOGISTIC LSH_PROJECTION LSTM MAX_POOL_2D MUL RELU RELU_N1_TO_1 "
    "RELU6 RESHAPE RESIZE_BILINEAR RNN SOFTMAX SPACE_TO_DEPTH SVDF TANH CONCAT_EMBEDDINGS "
    "SKIP_GRAM CALL CUSTOM EMBEDDING_LOOKUP_SPARSE PAD UNIDIRECTIONAL_SEQUENCE_RNN GATHER "
    "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND TRANSPOSE MEAN SUB DIV SQUEEZE "
    "UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE BIDIRECTIONAL_SEQUENCE_RNN EXP TOPK_V2 SPLIT "
    "LOG_SOFTMAX DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM CAST PRELU MAXIMUM ARG_MAX MINIMUM LESS NEG "
    "PADV2 GREATER GREATER_EQUAL LESS_EQUAL SELECT SLICE SIN TRANSPOSE_CONV SPARSE_TO_DENSE TILE "
    "EXPAND_DIMS EQUAL NOT_EQUAL LOG SUM SQRT RSQRT SHAPE POW ARG_MIN FAKE_QUANT REDUCE_PROD "
    "REDUCE_MAX PACK LOGICAL_OR ONE_HOT LOGICAL_AND LOGICAL_NOT UNPACK REDUCE_MIN FLOOR_DIV "
    "REDUCE_ANY SQUARE ZEROS_LIKE FILL FLOOR_MOD RANGE RESIZE_NEAREST_NEIGHBOR LEAKY_RELU "
    "SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V UNIQUE CEIL REVERSE_V2 ADD_N GATHER_ND COS WHERE "
    "RANK ELU REVERSE_SEQUENCE MATRIX_DIAG QUANTIZE MATRIX_SET_DIAG ROUND HARD_SWISH IF WHILE "
    "NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND SELECT_V2 DENSIFY SEGMENT_SUM "
    "BATCH_MATMUL PLACEHOLDER_FOR_GREATER_OP_CODES CUMSUM CALL_ONCE BROADCAST_TO RFFT2D CONV_3D "
    "IMAG REAL COMPLEX_ABS HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE REDUCE_ALL "
    "CONV_3D_TRANSPOSE VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE BROADCAST_ARGS "
    "RANDOM_STANDARD_NORMAL BUCKETIZE RANDOM_UNIFORM MULTINOMIAL GELU DYNAMIC_UPDATE_SLICE "
    "RELU_0_TO_1 UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_SUM ATAN2 "
    "UNSORTED_SEGMENT_MIN SIGN BITCAST BITWISE_XOR RIGHT_SHIFT ";

constexpr Text name_in(std::string_view names, std::int32_t value) {
  for (std::int32_t at = 0; !names.empty(); ++at) {
    const std::size_t end = names.find(' ');
    if (at == value) return Text(names.substr(0, end));
    names.remove_prefix(end + 1);
  }
  return concat("number ", value);
}

}  // namespace stepgraph::detail::tflite_import::schema
