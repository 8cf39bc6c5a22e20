// Leaving and entering the interpreter, and the exceptions that cross with a call.
#include <unistd.h>

#include "native.h"

namespace tenon::python {
namespace {

// Up to 3.13, an interpreter that is ending unwinds a daemon thread that asks for its lock, as any
// Python code may do. Our destructors would then touch objects without the lock, and the first
// noexcept frame would abort the process. So the thread waits for the end instead.
[[noreturn]] void AwaitExit() {
  while (true) pause();
}

nb::object ClassOf(OrtErrorCode code) {
  return Invoke(nb::module_::import_("tenon._errors").attr("class_of"),
                {nb::int_(static_cast<int>(code))});
}

void TranslateError(const std::exception_ptr& exception, void*) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    PyErr_SetObject(ClassOf(error.code()).ptr(), Text(error.what()).ptr());
  }
}

}  // namespace

Unlocked::~Unlocked() {
  try {
    PyEval_RestoreThread(state_);
  } catch (...) {
    AwaitExit();
  }
}

Locked::Locked() {
  try {
    state_ = PyGILState_Ensure();
  } catch (...) {
    AwaitExit();
  }
}

nb::object Invoke(nb::handle callable, std::initializer_list<nb::handle> arguments) {
  std::vector<PyObject*> objects;
  objects.reserve(arguments.size());
  for (const nb::handle argument : arguments) objects.push_back(argument.ptr());
  PyObject* result = nullptr;
  try {
    result = PyObject_Vectorcall(callable.ptr(), objects.data(), objects.size(), nullptr);
  } catch (...) {
    AwaitExit();
  }
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

int Call::CheckSignals(void*) noexcept {
  if (gettid() != getpid() || current_ == nullptr) return 0;  // Only the main thread has handlers.
  const Locked locked;
  if (PyErr_CheckSignals() == 0) return 0;
  current_->raised_.emplace();
  current_->passes_through_ = true;
  return 1;
}

OrtStatus* Call::StatusOf(nb::python_error error) {
  const nb::object describe = nb::module_::import_("tenon._errors").attr("describe");
  const CText description(Invoke(describe, {error.value()}));
  OrtStatus* const status = OrtTable().CreateStatus(ORT_FAIL, description.get());
  if (current_ != nullptr && !current_->raised_) {
    current_->passes_through_ = !error.matches(PyExc_Exception);  // Such as KeyboardInterrupt.
    current_->raised_.emplace(std::move(error));
  }
  return status;
}

void Call::Throw(OrtStatus* status) {
  if (!raised_) detail::Throw(status);
  const detail::Owned<OrtStatus> owned(status);
  if (passes_through_) throw std::move(*raised_);
  const nb::object type = ClassOf(OrtTable().GetErrorCode(status));
  const nb::object error = Invoke(type, {Text(OrtTable().GetErrorMessage(status))});
  error.attr("__cause__") = raised_->value();
  PyErr_SetObject(type.ptr(), error.ptr());
  throw nb::python_error();
}

void DefineErrors() { nb::register_exception_translator(TranslateError); }

}  // namespace tenon::python
