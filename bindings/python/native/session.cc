// Sessions, their runs and their bindings.
#include "native.h"

namespace tenon::python {
namespace {

using detail::Get;

nb::list Describe(const std::vector<ArgumentInfo>& arguments) {
  return ToList(arguments, [](const ArgumentInfo& argument) {
    return nb::make_tuple(ExactText(argument.name), DescribeType(argument.type));
  });
}

const OrtRunOptions* OptionsOf(nb::handle given) {
  return (given.is_none() ? DefaultRunOptions() : nb::cast<const RunOptions&>(given)).get();
}

struct OpenSession {
  // `source` is a path, or the model itself.
  OpenSession(const nb::bytes& source, bool is_path, const SessionOptions& options, nb::object used)
      : kept(std::move(used)) {
    const std::string path = is_path ? CText(source).get() : "";
    const auto bytes = std::as_bytes(std::span(source.c_str(), source.size()));
    const Env& env = Environment();
    Call::Make([&]() -> OrtStatus* {
      try {
        session = is_path ? Session(env, path, options) : Session(env, bytes, options);
        return nullptr;
      } catch (const Error& error) {
        return OrtTable().CreateStatus(error.code(), error.what());
      }
    });
  }

  nb::object kept;  // What the session borrows, so it must go after it.
  std::optional<Session> session;
};

// The arrays that the C API's Run takes: the inputs' entries, then the outputs'. Other threads may
// change the caller's list and dict meanwhile, so it has its own references to what they hold.
class Arguments {
 public:
  explicit Arguments(size_t count) {
    entries_.reserve(count);
    names_.reserve(count);
    values_.reserve(count);
  }

  void AddInput(nb::handle name, nb::object given, nb::handle convert) {
    Entry& entry = entries_.emplace_back(CText(name), nb::object(), BorrowIfPlain(given));
    const bool is_plain = entry.value.get() != nullptr;
    if (!is_plain) given = Invoke(convert, {name, given});
    entry.owner = std::move(given);
    names_.push_back(entry.name.get());
    values_.push_back((is_plain ? entry.value : nb::cast<Held&>(entry.owner).value).get());
    ++input_count_;
  }
  void AddOutput(nb::handle name) { AddOutput(entries_.emplace_back(CText(name)).name.get()); }
  void AddOutput(const char* name) {
    names_.push_back(name);
    values_.push_back(nullptr);
  }

  std::vector<Value> Run(const Session& session, const OrtRunOptions* options) {
    std::vector<Value> outputs(names_.size() - input_count_);
    Call::Make([&] {
      OrtValue** const results = values_.data() + input_count_;
      OrtStatus* const status =
          OrtTable().Run(session.get(), options, names_.data(), values_.data(), input_count_,
                         names_.data() + input_count_, outputs.size(), results);
      for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = Value(results[i]);
      return status;
    });
    return outputs;
  }

 private:
  struct Entry {
    explicit Entry(CText text, nb::object held = {}, Value borrowed = Value())
        : name(std::move(text)), owner(std::move(held)), value(std::move(borrowed)) {}

    CText name;
    nb::object owner;
    Value value;
  };

  std::vector<Entry> entries_;
  std::vector<const char*> names_;
  std::vector<OrtValue*> values_;
  size_t input_count_ = 0;
};

[[noreturn]] void Refuse(const char* expected, nb::handle found) {
  throw Error(ORT_INVALID_ARGUMENT,
              expected + std::string(", found ") + nb::inst_name(found).c_str());
}

nb::dict AsDict(nb::handle feed) {
  if (PyDict_CheckExact(feed.ptr())) return nb::borrow<nb::dict>(feed);
  if (!nb::hasattr(feed, "keys")) Refuse("input_feed: expected a dict by name", feed);
  return nb::borrow<nb::dict>(Invoke(&PyDict_Type, {feed}));
}

nb::list AsList(nb::handle names) {
  if (PyList_CheckExact(names.ptr())) return nb::borrow<nb::list>(names);
  if (nb::isinstance<nb::str>(names) || !nb::hasattr(names, "__iter__")) {
    Refuse("output_names: expected a list of names", names);
  }
  return nb::borrow<nb::list>(Invoke(&PyList_Type, {names}));
}

// `convert(name, value)` makes a Value of any input that is not a plain array.
nb::list Run(const OpenSession& self, nb::handle names, nb::handle feed, nb::handle options,
             nb::handle convert, bool as_values) {
  const nb::dict inputs = AsDict(feed);
  const std::vector<ArgumentInfo>& declared = self.session->info().outputs;

  Arguments arguments(inputs.size() + declared.size());
  for (const auto [name, value] : inputs) {
    if (!value.is_none()) arguments.AddInput(name, nb::borrow(value), convert);
  }
  bool wants_all = true;
  if (!names.is_none()) {
    for (const nb::handle name : AsList(names)) {
      arguments.AddOutput(name);
      wants_all = false;
    }
  }
  for (size_t i = 0; wants_all && i < declared.size(); ++i)
    arguments.AddOutput(declared[i].name.c_str());

  nb::list results;
  for (Value& output : arguments.Run(*self.session, OptionsOf(options))) {
    if (as_values) {
      results.append(Held{{}, std::move(output)});
    } else {
      results.append(ToPython(std::move(output)));
    }
  }
  return results;
}

nb::tuple Signature(const OpenSession& self) {
  const ModelInfo& info = self.session->info();
  return nb::make_tuple(Describe(info.inputs), Describe(info.overridable_inputs),
                        Describe(info.outputs));
}

nb::tuple Metadata(const OpenSession& self) {
  const ModelInfo& info = self.session->info();
  nb::dict custom;
  for (const auto& [key, value] : info.metadata) custom[Text(key)] = Text(value);
  return nb::make_tuple(Text(info.producer_name), Text(info.graph_name), Text(info.domain),
                        Text(info.description), Text(info.graph_description), info.model_version,
                        custom);
}

nb::list Steps(const OpenSession& self) {
  return ToList(self.session->steps(), [](const StepInfo& step) {
    return nb::make_tuple(Text(step.name), Text(step.provider), ToList(step.nodes, Text));
  });
}

nb::object EndProfiling(const OpenSession& self) {
  OrtAllocator* const allocator = DefaultAllocator();
  char* const text = Get<char*>(OrtTable().SessionEndProfiling, self.session->get(), allocator);
  const std::string path = text;
  allocator->Free(allocator, text);
  return ExactText(path);
}

// Python keeps its session and its values alive, and lets one thread use it at a time.
struct Binding {
  explicit Binding(const OpenSession& of) : session(of.session->get()), binding(*of.session) {}

  void Bind(nb::handle name, const Held& held, bool is_output) {
    if (!is_output) return binding.BindInput(CText(name).get(), held.value);
    if (!held.is_writable) throw Error(ORT_INVALID_ARGUMENT, "an output cannot be read-only");
    binding.BindOutput(CText(name).get(), held.value);
  }
  void BindOutputTo(nb::handle name, const Memory& memory) {
    binding.BindOutput(CText(name).get(), memory);
  }
  void Clear(bool outputs) {
    (outputs ? OrtTable().ClearBoundOutputs : OrtTable().ClearBoundInputs)(binding.get());
  }
  void Synchronize() {
    Call::Make([&] { return OrtTable().SynchronizeBoundInputs(binding.get()); });
  }
  void Run(nb::handle given) {
    const OrtRunOptions* const options = OptionsOf(given);
    Call::Make([&] { return OrtTable().RunWithBinding(session, options, binding.get()); });
  }
  nb::list Outputs() const {
    nb::list list;
    for (Value& output : binding.outputs()) list.append(Held{{}, std::move(output)});
    return list;
  }

  OrtSession* session;
  IoBinding binding;
};

}  // namespace

void DefineSessions(nb::module_& module) {
  using Self = const OpenSession&;
  nb::class_<OpenSession>(module, "Session",
                          nb::type_slots(Traversing<OpenSession, &OpenSession::kept>()))
      .def(nb::init<const nb::bytes&, bool, const SessionOptions&, nb::object>())
      .def("run", Run, nb::arg().none(), nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg())
      .def("signature", Signature)
      .def("metadata", Metadata)
      .def("steps", Steps)
      .def("providers", [](Self self) { return self.session->providers(); })
      .def("thread_count", [](Self self) { return self.session->thread_count(); })
      .def("external_files",
           [](Self self) { return ToList(self.session->info().external_files, ExactText); })
      .def("memories",
           [](Self self, bool of_outputs) {
             return (of_outputs ? Memory::OfOutputs : Memory::OfInputs)(*self.session);
           })
      .def("end_profiling", EndProfiling)
      .def("profiling_start_ns", [](Self self) {
        return Get<uint64_t>(OrtTable().SessionGetProfilingStartTimeNs, self.session->get());
      });
  nb::class_<Binding>(module, "Binding")
      .def(nb::init<const OpenSession&>())
      .def("bind", &Binding::Bind)
      .def("bind_output_to", &Binding::BindOutputTo)
      .def("clear", &Binding::Clear)
      .def("synchronize", &Binding::Synchronize)
      .def("run", &Binding::Run, nb::arg().none())
      .def("outputs", &Binding::Outputs);
}

}  // namespace tenon::python
