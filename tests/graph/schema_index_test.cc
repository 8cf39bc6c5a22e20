#include "graph/schema_index.h"

#include <gtest/gtest.h>
#include <onnx/defs/schema.h>

namespace tenon::core {
namespace {

TEST(SchemaIndex, FindsWhatOnnxsRegistryDoes) {
  using Registry = onnx::OpSchemaRegistry;
  for (const onnx::OpSchema& known : Registry::get_all_schemas_with_history()) {
    for (const int opset : {known.since_version() - 1, known.since_version(), 1000}) {
      const auto* const expected = Registry::Schema(known.Name(), opset, known.domain());
      const auto* const found = FindOnnxSchema(known.domain(), known.Name(), opset);
      ASSERT_EQ(found == nullptr, expected == nullptr) << known.Name() << ' ' << opset;
      if (found == nullptr) continue;
      EXPECT_EQ(found->Name(), expected->Name());
      EXPECT_EQ(found->since_version(), expected->since_version()) << known.Name();
      EXPECT_EQ(found->max_input(), expected->max_input()) << known.Name();
    }
  }
  EXPECT_EQ(FindOnnxSchema("ai.onnx.ml", "Add", 1000), nullptr);
  EXPECT_EQ(FindOnnxSchema("other", "Add", 1000), nullptr);
}

}  // namespace
}  // namespace tenon::core
