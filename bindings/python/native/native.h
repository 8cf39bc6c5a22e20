// What the files of tenon._native share. _native.pyi describes the module, and the package's Python
// files make onnxruntime's interface of it. Element types have ONNX's numbers on the Python side.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <tenon/tenon.hpp>

#include <optional>

namespace nb = nanobind;

namespace tenon::python {

using Shape = std::vector<int64_t>;

// ---- module.cc ----------------------------------------------------------------------------------

Env& Environment();
OrtAllocator* DefaultAllocator();

// For people to read. Text from a model need not be valid UTF-8.
nb::object Text(std::string_view text);
// For names and elements, whose bytes must survive the way back, whatever they are.
nb::object ExactText(std::string_view text);

// A str or bytes, as the C API takes a name or a path. Throws if that would read only a part of it.
class CText {
 public:
  explicit CText(nb::handle text);
  const char* get() const { return characters_; }

 private:
  nb::object owner_;
  const char* characters_ = nullptr;
};

// A dict of texts, as the C API takes it.
struct Pairs {
  explicit Pairs(const nb::dict& dict);

  std::vector<CText> texts;
  std::vector<const char*> keys;
  std::vector<const char*> values;
};

template <class T, class Convert>
nb::list ToList(const T& items, Convert convert) {
  nb::list list;
  for (const auto& item : items) list.append(convert(item));
  return list;
}

// ---- calls.cc -----------------------------------------------------------------------------------

// Lets other Python threads run while it lives.
class Unlocked {
 public:
  Unlocked() = default;
  Unlocked(const Unlocked&) = delete;
  ~Unlocked();

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

// Takes the interpreter's lock, on any thread.
class Locked {
 public:
  Locked();
  Locked(const Locked&) = delete;
  ~Locked() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_;
};

// Calls Python code. Use it in place of nanobind's call operator: see AwaitExit for the reason.
nb::object Invoke(nb::handle callable, std::initializer_list<nb::handle> arguments);

// A call into Tenon, during which Python may raise: in a signal's handler, or in an operator.
class Call {
 public:
  Call() : outer_(std::exchange(current_, this)) {}
  Call(const Call&) = delete;
  ~Call() { current_ = outer_; }

  // `function` runs without the interpreter's lock, and returns a status.
  template <class Function>
  static void Make(Function function) {
    Call call;
    OrtStatus* status = nullptr;
    {
      const Unlocked unlocked;
      status = function();
    }
    if (status != nullptr) call.Throw(status);
  }

  // For RunOptionsSetInterruptCheck: runs the handlers of signals, and stops the run if one raises.
  static int CheckSignals(void*) noexcept;
  // What a callback that has failed returns. On the calling thread, the call then raises from it.
  static OrtStatus* StatusOf(nb::python_error error);

 private:
  [[noreturn]] void Throw(OrtStatus* status);

  static inline thread_local Call* current_ = nullptr;
  Call* outer_;
  std::optional<nb::python_error> raised_;
  bool passes_through_ = false;
};

void DefineErrors();

// ---- values.cc ----------------------------------------------------------------------------------

// Python's `Value`.
struct Held {
  nb::object owner;  // Of the memory, if the value does not own it.
  Value value;
  bool is_writable = true;
};

// An array, a list, a dict, None or a sparse tensor. An array takes over the tensor's memory.
nb::object ToPython(Value value);

nb::object DescribeType(const TypeInfo& type);

void DefineValues(nb::module_& module);

// ---- arrays.cc, the only file that knows NumPy's C interface ------------------------------------

// A tensor in the array's memory. Null unless it is an array that needs no conversion.
Value BorrowIfPlain(nb::handle array);
// Null, and leaves the tensor, unless its elements are of a type that NumPy itself has.
nb::object TakeIfPlain(Value& tensor);

void DefineArrays(nb::module_& module);

// ---- options.cc ---------------------------------------------------------------------------------

// Those of a run that was given none.
const RunOptions& DefaultRunOptions();

void DefineOptions(nb::module_& module);

// ---- operators.cc, session.cc -------------------------------------------------------------------

void DefineOperators(nb::module_& module);
void DefineSessions(nb::module_& module);

// For nb::type_slots: shows the garbage collector a member that may lead back to its object.
template <class T, nb::object T::* kMember>
const PyType_Slot* Traversing() {
  static constexpr traverseproc kTraverse = [](PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(Py_TYPE(self));
    if (nb::inst_ready(self)) Py_VISIT((nb::inst_ptr<T>(self)->*kMember).ptr());
    return 0;
  };
  static const PyType_Slot kSlots[] = {{Py_tp_traverse, reinterpret_cast<void*>(kTraverse)}, {}};
  return kSlots;
}

}  // namespace tenon::python
