// Matrix products and convolutions, of floats of one type. Sums are in float32.
#pragma once

#include "gpu/kernels/arguments.h"
#include "gpu/kernels/images.h"
#include "kit/activation.h"
#include "kit/low_bit_format.h"

namespace tenon::gpu {

// y = activation(alpha * product + beta * bias + residual)
struct Epilogue {
  float alpha = 1;
  float beta = 1;
  Input bias;
  int64_t bias_row_stride = 0;
  int64_t bias_column_stride = 1;
  Input residual;  // Laid out like y, which may be the same memory.
  kit::Activation activation;
  Output y;
};

// A stack of matrices. A line is a row of A or a column of B.
struct Operand {
  Input tensor;
  Walk stack;
  int64_t line_stride;
  int64_t depth_stride;
};

// y is dense. The depth may be zero.
struct ProductArgs {
  int64_t count, rows, columns, depth;
  Operand a, b;
  Epilogue epilogue;
};
Error Multiply(Stream stream, const ProductArgs& args);

// As MatMulNBits. A and y are dense.
struct LowBitArgs {
  kit::LowBitFormat format;
  int64_t rows;
  Input a;
  const void* codes;
  Input scales;
  Input zero_points;  // Floats, or codes as uint8s.
  Epilogue epilogue;
};
Error Multiply(Stream stream, const LowBitArgs& args);

struct ConvolutionArgs {
  struct Strides {
    int64_t group, filter, channel, cell;
  };

  Windows windows;
  int64_t groups;
  int64_t filters, channels;  // In a group.
  Input x, w;
  Strides w_strides;
  Epilogue epilogue;

  // Such groups are too narrow to fill a tile, and get a thread for each output instead.
  constexpr bool is_depthwise() const { return groups > 1 && filters < 8; }
};
Error Convolve(Stream stream, const ConvolutionArgs& args);

}  // namespace tenon::gpu
