// tenon._native: sessions over plain Python data. _native.pyi describes it, and the package's
// Python files do all that concerns NumPy.
#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <tenon/tenon.hpp>

#include <forward_list>

namespace nb = nanobind;

namespace tenon::python {
namespace {

using Settings = std::map<std::string, std::string>;
using Providers = std::vector<std::pair<std::string, Settings>>;

// Text from a model need not be valid UTF-8.
nb::object Decode(std::string_view text, const char* errors) {
  PyObject* const object = PyUnicode_DecodeUTF8(text.data(), text.size(), errors);
  if (object == nullptr) throw nb::python_error();
  return nb::steal(object);
}

// For people to read.
nb::object Text(std::string_view text) { return Decode(text, "backslashreplace"); }

std::string ToString(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

template <class T, class Convert>
nb::list ToList(const T& items, Convert convert) {
  nb::list list;
  for (const auto& item : items) list.append(convert(item));
  return list;
}

// Holds an object's memory in place.
class BufferView {
 public:
  explicit BufferView(nb::handle object) {
    if (PyObject_GetBuffer(object.ptr(), &view_, PyBUF_SIMPLE) != 0) throw nb::python_error();
  }
  BufferView(const BufferView&) = delete;
  BufferView& operator=(const BufferView&) = delete;
  ~BufferView() { PyBuffer_Release(&view_); }

  const std::byte* data() const { return static_cast<const std::byte*>(view_.buf); }
  size_t size() const { return view_.len; }

 private:
  Py_buffer view_{};
};

// An output's memory, for NumPy to use in place.
struct Bytes {
  Value tensor;
  void* data;
  size_t size;

  static int GetBuffer(PyObject* self, Py_buffer* view, int flags) {
    const Bytes& memory = *nb::inst_ptr<Bytes>(self);
    return PyBuffer_FillInfo(view, self, memory.data, memory.size, /*readonly=*/0, flags);
  }
};

// The result lies in memory that `views` holds.
Value ToValue(nb::handle plain, std::forward_list<BufferView>& views) {
  if (nb::isinstance<nb::list>(plain)) {
    std::vector<Value> members;
    for (const nb::handle member : plain) members.push_back(ToValue(member, views));
    return Value::Sequence(members);
  }
  if (nb::len(plain) == 2) return Value::Map(ToValue(plain[0], views), ToValue(plain[1], views));
  const auto type = TenonElementTypeFromOnnx(nb::cast<int32_t>(plain[0]));
  const auto shape = nb::cast<std::vector<int64_t>>(plain[1]);
  const nb::object data = plain[2];
  if (type != ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) {
    const BufferView& view = views.emplace_front(data);
    return Value::Borrow(type, shape, view.data(), view.size());
  }
  Value tensor = Value::Allocate(type, shape);
  size_t index = 0;
  for (const nb::handle element : data) {
    const auto text = nb::cast<nb::bytes>(element);
    tensor.SetString(index++, {text.c_str(), text.size()});
  }
  return tensor;
}

// The keys or values of a map, or the elements of a string tensor.
nb::list ToScalars(const Value& tensor) {
  const auto as_is = [](auto number) { return number; };
  switch (const ONNXTensorElementDataType type = tensor.element_type()) {
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64:
      return ToList(tensor.elements<int64_t>(), as_is);
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT:
      return ToList(tensor.elements<float>(), as_is);
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE:
      return ToList(tensor.elements<double>(), as_is);
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING:
      break;
    default:
      throw Error(ORT_NOT_IMPLEMENTED,
                  "a map's values: expected int64, float, double or string, found element type " +
                      std::to_string(type));
  }
  nb::list strings;
  for (size_t i = 0, count = tensor.element_count(); i < count; ++i) {
    // As _arrays.py encodes them, so that any bytes pass through unchanged.
    strings.append(Decode(tensor.StringAt(i), "surrogateescape"));
  }
  return strings;
}

nb::dict ToDict(const Value& map) {
  const nb::list keys = ToScalars(map.item(0));
  const nb::list values = ToScalars(map.item(1));
  nb::dict dict;
  for (size_t i = 0; i < keys.size(); ++i) dict[nb::object(keys[i])] = nb::object(values[i]);
  return dict;
}

nb::object ToPlain(Value value) {
  const ONNXType kind = value.kind();
  if (kind == ONNX_TYPE_OPTIONAL) return nb::none();
  if (kind == ONNX_TYPE_MAP) return ToDict(value);
  if (kind == ONNX_TYPE_SEQUENCE) {
    nb::list items;
    for (size_t i = 0; i < value.item_count(); ++i) items.append(ToPlain(value.item(i)));
    return items;
  }
  const int32_t type = TenonElementTypeToOnnx(value.element_type());
  const nb::list shape = ToList(value.shape(), [](int64_t dim) { return dim; });
  if (value.element_type() != ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) {
    void* const data = value.data();
    const size_t size = value.byte_size();
    return nb::make_tuple(type, shape, Bytes{std::move(value), data, size});
  }
  return nb::make_tuple(type, shape, ToScalars(value));
}

nb::object ToPlain(const TypeInfo& type) {
  const auto dim = [](const DimInfo& dim) -> nb::object {
    if (dim.size >= 0) return nb::int_(dim.size);
    return dim.name.empty() ? nb::none() : Text(dim.name);
  };
  const char* const kind = type.kind == ONNX_TYPE_SEQUENCE   ? "seq"
                           : type.kind == ONNX_TYPE_MAP      ? "map"
                           : type.kind == ONNX_TYPE_OPTIONAL ? "optional"
                                                             : "tensor";
  return nb::make_tuple(kind, TenonElementTypeToOnnx(type.element_type),
                        type.shape ? ToList(*type.shape, dim) : nb::list(),
                        type.item.empty() ? nb::none() : ToPlain(type.item.front()));
}

nb::list ToPlain(const std::vector<ArgumentInfo>& arguments) {
  return ToList(arguments, [](const ArgumentInfo& argument) {
    return nb::make_tuple(Text(argument.name), ToPlain(argument.type));
  });
}

Session Open(const nb::bytes& source, bool is_path, int optimization_level, int thread_count,
             int execution_mode, int branch_thread_count, const nb::bytes& optimized_path,
             const Settings& config, const Providers& providers) {
  static const Env kEnv;
  SessionOptions options;
  options.SetOptimizationLevel(static_cast<GraphOptimizationLevel>(optimization_level));
  options.SetThreadCount(thread_count);
  options.SetExecutionMode(static_cast<ExecutionMode>(execution_mode), branch_thread_count);
  options.SaveOptimizedModelTo(ToString(optimized_path));
  for (const auto& [key, value] : config) options.AddConfigEntry(key, value);
  try {
    for (const auto& [name, settings] : providers) options.AppendProvider(name, settings);
  } catch (const Error& error) {
    throw Error(ORT_EP_FAIL, error.what());  // The class of every other failure of a provider.
  }
  const std::span text(source.c_str(), source.size());
  const nb::gil_scoped_release release;
  if (is_path) return {kEnv, std::string(text.data(), text.size()), options};
  return {kEnv, std::as_bytes(text), options};
}

nb::list Run(const Session& session, const std::vector<std::string>& output_names,
             const nb::dict& feed) {
  std::forward_list<BufferView> views;
  std::vector<NamedValue> inputs;
  for (const auto& [name, plain] : feed) {
    inputs.push_back({nb::cast<std::string>(name), ToValue(plain, views)});
  }
  std::vector<Value> outputs;
  {
    const nb::gil_scoped_release release;
    outputs = session.Run(inputs, output_names);
  }
  nb::list results;
  for (Value& output : outputs) results.append(ToPlain(std::move(output)));
  return results;
}

nb::list Steps(const Session& session) {
  return ToList(session.steps(), [](const StepInfo& step) {
    return nb::make_tuple(Text(step.name), Text(step.provider), ToList(step.nodes, Text));
  });
}

void TranslateError(const std::exception_ptr& exception, void* classes) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    auto* const by_code = static_cast<PyObject*>(classes);
    PyObject* type = PyDict_GetItem(by_code, nb::int_(static_cast<int>(error.code())).ptr());
    if (type == nullptr) type = PyDict_GetItem(by_code, nb::int_(static_cast<int>(ORT_FAIL)).ptr());
    PyErr_SetObject(type, Text(error.what()).ptr());
  }
}

}  // namespace
}  // namespace tenon::python

NB_MODULE(_native, module) {
  using namespace tenon;
  using namespace tenon::python;

  // A program may end while it still holds sessions or outputs.
  nb::set_leak_warnings(false);
  nb::object classes = nb::module_::import_("tenon._errors").attr("BY_CODE");
  nb::register_exception_translator(TranslateError, classes.release().ptr());

  static const PyType_Slot kBytesSlots[] = {
      {Py_bf_getbuffer, reinterpret_cast<void*>(Bytes::GetBuffer)}, {0, nullptr}};
  const nb::class_<Bytes> memory(module, "Bytes", nb::type_slots(kBytesSlots));

  nb::class_<Session>(module, "Session")
      .def("inputs", [](const Session& session) { return ToPlain(session.info().inputs); })
      .def("outputs", [](const Session& session) { return ToPlain(session.info().outputs); })
      .def("providers", &Session::providers)
      .def("steps", Steps)
      .def("run", Run);
  module.def("open_session", Open);
  module.def("version", Version);
  module.def("register_plugin_file",
             [](const nb::bytes& path) { RegisterPluginFile(ToString(path)); });
  module.def("add_plugin_folder", [](const nb::bytes& path) { AddPluginFolder(ToString(path)); });
  module.def("plugin_folders", [] {
    return ToList(PluginFolders(),
                  [](const std::string& path) { return nb::bytes(path.data(), path.size()); });
  });
}
