// Runs a model on made-up inputs. It names no provider, so the environment chooses:
//
//   TENON_PROVIDERS=openvino:fallback=false any_backend model.onnx > answers.txt
//
// Its float outputs go to standard output, a number a line, and what ran where to standard error.
#include <tenon/tenon.hpp>

#include <cmath>
#include <cstdio>
#include <exception>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

// A batch of two images or sentences. Any other size that the model leaves free is 32.
tenon::Value MakeInput(const tenon::ArgumentInfo& input) {
  if (!input.type.shape) throw std::runtime_error(input.name + ": expected a tensor with a shape");
  std::vector<int64_t> shape;
  for (const tenon::DimInfo& dim : *input.type.shape) {
    const int64_t free_size = shape.empty() ? 2 : 32;
    shape.push_back(dim.size >= 0 ? dim.size : free_size);
  }
  tenon::Value value = tenon::Value::Allocate(input.type.element_type, shape);
  int64_t i = 0;
  if (input.type.element_type == tenon::DataTypeOf<int64_t>()) {
    // Tokens vary. Masks and segments are all ones.
    for (int64_t& x : value.elements<int64_t>())
      x = input.name == "input_ids" ? i++ * 37 % 1000 : 1;
  } else {
    for (float& x : value.elements<float>()) x = static_cast<float>(std::sin(i++));
  }
  return value;
}

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::fprintf(stderr, "usage: %s MODEL\n", argv[0]);
    return 2;
  }
  const tenon::Env env;
  const tenon::Session session(env, argv[1]);

  std::map<std::string, std::map<std::string, int>> step_counts;
  for (const tenon::StepInfo& step : session.steps()) {
    if (!step.provider.empty()) ++step_counts[step.provider][step.name];
  }
  for (const auto& [provider, counts] : step_counts) {
    for (const auto& [name, count] : counts) {
      std::fprintf(stderr, "%s: %d x %s\n", provider.c_str(), count, name.c_str());
    }
  }

  std::vector<tenon::NamedValue> inputs;
  for (const tenon::ArgumentInfo& input : session.info().inputs) {
    inputs.push_back({input.name, MakeInput(input)});
  }
  for (const tenon::Value& output : session.Run(inputs)) {
    for (const float y : output.elements<float>()) std::printf("%.9g\n", y);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
