// With MISUSE defined, each statement under it must be refused by the compiler.
#include <streamlap/streamlap.hpp>

using namespace streamlap;

int main() {
  Pipeline pipeline(8, In<float>("in"), Out<float>("out"),
                    [](Launch, Span<const float>, Span<float>, float) {});
  const std::vector<float> in(8);
  std::vector<float> out(8);
  pipeline.run(in, out, 1.0F);
#ifdef MISUSE
  std::vector<double> doubles(8);
  pipeline.run(doubles, out, 1.0F);
  pipeline.run(out, in, 1.0F);
  pipeline.submit(std::vector<float>(8), out, 1.0F);
  pipeline.run(in, out, "text");
  pipeline.run(in);
#endif
}
