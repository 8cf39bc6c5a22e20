// Tokenizes with a custom-operator library of ONNX Runtime's. Arguments: library, model, text.
#include <onnxruntime_cxx_api.h>

#include <iostream>

int main(int count, char** arguments) try {
  if (count != 4) return 2;
  const Ort::Env env;
  Ort::SessionOptions options;
  options.RegisterCustomOpsLibrary(arguments[1]);
  Ort::Session session(env, arguments[2], options);

  const int64_t one = 1;
  Ort::Value text = Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), &one, 1,
                                             ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  text.FillStringTensorElement(arguments[3], 0);
  const char* const input = "text";
  const char* const output = "ids";
  const auto results = session.Run(Ort::RunOptions(), &input, &text, 1, &output, 1);

  std::string ids;
  for (size_t i = 0; i < results[0].GetTensorTypeAndShapeInfo().GetElementCount(); ++i) {
    ids += (i == 0 ? "" : " ") + std::to_string(results[0].GetTensorData<int64_t>()[i]);
  }
  std::cout << ids << '\n' << ids << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
