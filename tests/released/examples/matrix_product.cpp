// Many rows times one matrix of weights, with a cuBLAS handle for each stream.
#include <cmath>
#include <iostream>

#include <cublas_v2.h>
#include <streamlap/streamlap.hpp>

using namespace streamlap;

namespace {

constexpr int width = 256;

using Handle = std::unique_ptr<cublasContext, decltype(&cublasDestroy)>;

void check_blas(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) throw std::runtime_error(cublasGetStatusString(status));
}

Handle make_handle(StreamInfo info) {
  cublasHandle_t made = nullptr;
  check_blas(cublasCreate(&made));
  Handle handle(made, cublasDestroy);
  check_blas(cublasSetStream(made, info.stream));
  return handle;
}

// cuBLAS goes by columns, so it sees each matrix transposed.
void multiply(Launch at, Span<const float> rows, Span<const float> weights, Span<float> products,
              const Handle& handle) {
  const float one = 1;
  const float zero = 0;
  check_blas(cublasSgemm(handle.get(), CUBLAS_OP_N, CUBLAS_OP_N, width, static_cast<int>(at.count),
                         width, &one, weights.data(), width, rows.data(), width, &zero,
                         products.data(), width));
}

}  // namespace

int main() try {
  constexpr std::size_t count = 50'000;
  constexpr std::size_t weight_count = std::size_t{width} * width;
  // The order of a sum's terms depends on the number of rows.
  const PipelineOptions options{.tolerance = Tolerance{.absolute = 1e-3}, .mappable = false};
  Pipeline product(count, In<float>("rows", width), Shared<float>("weights", weight_count),
                   Out<float>("products", width), PerStream(make_handle), options, multiply);

  std::vector<float> rows(count * width);
  std::vector<float> weights(weight_count);
  std::vector<float> products(rows.size());
  for (std::size_t i = 0; float& value : rows) value = static_cast<float>(++i % 101) / 101;
  for (std::size_t i = 0; float& value : weights) value = static_cast<float>(++i % 37) / 37;
  product.run(rows, weights, products);

  // One value of each row.
  std::size_t wrong = 0;
  for (std::size_t row = 0; row < count; ++row) {
    const std::size_t column = row % width;
    double sum = 0;
    for (std::size_t k = 0; k < width; ++k)
      sum += rows[(row * width) + k] * weights[(k * width) + column];
    wrong += std::abs(products[(row * width) + column] - sum) < 1e-3 ? 0 : 1;
  }
  std::cout << describe(product.report().chosen) << ": " << wrong << " wrong values\n";
  return wrong == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
