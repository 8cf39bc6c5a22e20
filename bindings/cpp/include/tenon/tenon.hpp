// Tenon for C++: owning wrappers over the C API. Every failure throws tenon::Error.
//
//   const tenon::Env env;
//   const tenon::Session session(env, "model.onnx");
//   std::vector<tenon::NamedValue> inputs;
//   inputs.push_back({"x", tenon::Value::Borrow(std::span(pixels), {1, 3, 224, 224})});
//   const std::vector<tenon::Value> outputs = session.Run(inputs);
//
// Objects move but do not copy, and may be destroyed in any order. get() gives the C handle.
#pragma once

#include <tenon/cpp/device.hpp>
#include <tenon/cpp/error.hpp>
#include <tenon/cpp/explanation.hpp>
#include <tenon/cpp/info.hpp>
#include <tenon/cpp/session.hpp>
#include <tenon/cpp/value.hpp>
