// The TenonHost table: checks pointers, forwards to calls.h, and lets no exception out.
#include "base/abi_error.h"
#include "base/log.h"
#include "base/thread_pool.h"
#include "host/calls.h"
#include "host/graph_view.h"
#include "host/struct_sizes.h"

namespace tenon::core {
namespace {

template <class F>
Status Catching(F function) noexcept {
  try {
    return function();
  } catch (...) {
    return StatusFromException();
  }
}

// Stores what `function` gives in `*result`, and returns its failure in the ABI's form.
template <class T, class F>
TenonError* Returning(T* result, F function) noexcept {
  return ToError(Catching([&]() -> Status {
    if (result == nullptr) return Misuse("the pointer for a result is null");
    TENON_TRY(*result, function());
    return {};
  }));
}

// Plugins hold these contexts as const so that they do not write the fields.
PrepareCall& Of(const TenonPrepareContext* context) {
  return *static_cast<PrepareCall*>(const_cast<TenonPrepareContext*>(context));
}
RunCall& Of(const TenonRunContext* context) {
  return *static_cast<RunCall*>(const_cast<TenonRunContext*>(context));
}
CompileCall& Of(TenonBuilder* builder) { return *static_cast<CompileCall*>(builder); }
SelectCall& Of(TenonSelection* selection) { return *static_cast<SelectCall*>(selection); }
InferCall& Of(TenonInference* inference) { return *static_cast<InferCall*>(inference); }

const char* OrEmpty(const char* text) { return text != nullptr ? text : ""; }

Result<Dims> ReadDims(const int64_t* dims, size_t rank) {
  if (dims == nullptr && rank > 0) return Misuse("a shape of rank {} has no dimensions", rank);
  return Dims(dims, rank);
}

void AddServices(TenonHost& host) {
  host.make_error = [](TenonErrorCode code, const char* message) {
    // A newer plugin may know codes that this host does not.
    const bool known = code >= TENON_ERROR_FAILED && code <= TENON_ERROR_CANCELLED;
    const ErrorCode kept = known ? static_cast<ErrorCode>(code) : ErrorCode::kFailed;
    return ToError(Catching([&] { return Status(kept, OrEmpty(message)); }));
  };
  host.error_code = [](const TenonError* error) {
    return static_cast<TenonErrorCode>(error->status.code());
  };
  host.error_message = [](const TenonError* error) { return error->status.message().c_str(); };
  host.release_error = ReleaseError;
  host.log = [](TenonSeverity severity, const char* source, const char* message) {
    static_cast<void>(Catching([&] {
      if (IsLogged(severity)) Log(severity, OrEmpty(source), OrEmpty(message));
      return Status();
    }));
  };
  host.thread_count = [](const TenonThreadPool* pool) {
    return static_cast<const ThreadPool*>(pool)->thread_count();
  };
  host.parallel_for = [](TenonThreadPool* pool, size_t count, ThreadPool::Body body, void* state) {
    return static_cast<ThreadPool*>(pool)->For(count, body, state);
  };
}

void AddGraphFunctions(TenonHost& host) {
  host.take_node = [](TenonSelection* selection, size_t node) {
    Of(selection).Record(Catching([&] { return Of(selection).Take(node); }));
  };
  host.refuse_node = [](TenonSelection* selection, size_t node, const char* reason) {
    Of(selection).Record(Catching([&] { return Of(selection).Refuse(node, OrEmpty(reason)); }));
  };
  host.set_output_type = [](TenonInference* inference, size_t output, const TenonType* type) {
    Of(inference).Record(Catching([&] {
      TENON_CHECK(CheckStruct(type));
      return Of(inference).SetOutputType(output, *type);
    }));
  };
  host.export_onnx = [](const TenonGraph* graph, const size_t* nodes, size_t node_count,
                        uint32_t flags, const TenonOnnxModel** model) {
    return Returning(model, [&]() -> Result<const TenonOnnxModel*> {
      if (graph == nullptr) return Misuse("expected a graph to export, found null");
      const Weights weights =
          (flags & TENON_EXPORT_WEIGHTS_INSIDE) != 0 ? Weights::kInside : Weights::kByAddress;
      return nodes != nullptr ? ExportView(*graph, {nodes, node_count}, weights)
                              : ExportView(*graph, weights);
    });
  };
  host.release_onnx = ReleaseExport;
}

void AddCompileFunctions(TenonHost& host) {
  host.read_constant = [](TenonBuilder* builder, TenonValueId id, const TenonValue** tensor) {
    return Returning(tensor, [&] { return Of(builder).ReadConstant(id); });
  };
  host.add_constant = [](TenonBuilder* builder, const TenonValue* tensor, TenonValueId* id) {
    return Returning(id, [&]() -> Result<ValueId> {
      TENON_CHECK(CheckStruct(tensor));
      return Of(builder).AddConstant(*tensor);
    });
  };
  host.add_value = [](TenonBuilder* builder, TenonElementType type, TenonValueId* id) {
    return Returning(id, [&] { return Of(builder).AddValue(static_cast<ElementType>(type)); });
  };
  host.pack = [](TenonBuilder* builder, const TenonPacking* packing, const void** packed) {
    return Returning(packed, [&]() -> Result<const void*> {
      TENON_CHECK(CheckStruct(packing));
      return Of(builder).Pack(*packing);
    });
  };
  host.add_step = [](TenonBuilder* builder, const TenonStep* step) {
    return ToError(Catching([&] {
      TENON_CHECK(CheckStruct(step));
      std::shared_ptr<void> state(step->state, [release = step->release](void* address) {
        if (release != nullptr) release(address);
      });
      return Of(builder).AddStep(*step, std::move(state));
    }));
  };
}

void AddStepFunctions(TenonHost& host) {
  host.set_output_shape = [](const TenonPrepareContext* context, size_t output, const int64_t* dims,
                             size_t rank) -> int32_t {
    Status status = Catching([&]() -> Status {
      TENON_TRY(const Dims shape, ReadDims(dims, rank));
      return Of(context).SetOutputShape(output, shape);
    });
    const bool is_accepted = status.ok();
    Of(context).Record(std::move(status));
    return is_accepted ? 1 : 0;
  };
  host.place_output = [](const TenonPrepareContext* context, size_t output,
                         TenonPlacement placement, size_t input, size_t offset) {
    Of(context).Record(
        Catching([&] { return Of(context).PlaceOutput(output, placement, input, offset); }));
  };
  host.set_task = [](const TenonPrepareContext* context, const TenonTask* task) {
    Of(context).Record(Catching([&] {
      TENON_CHECK(CheckStruct(task));
      Of(context).SetTask(OwnedTask(*task));
      return task->run != nullptr ? Status() : Misuse("a task has no run function");
    }));
  };
  host.allocate_output = [](const TenonRunContext* context, size_t output, const int64_t* dims,
                            size_t rank, const TenonValue** tensor) {
    return Returning(tensor, [&]() -> Result<const TenonValue*> {
      TENON_TRY(const Dims shape, ReadDims(dims, rank));
      return Of(context).AllocateOutput(output, shape);
    });
  };
  host.set_output = [](const TenonRunContext* context, size_t output, const TenonValue* value) {
    return ToError(Catching([&] {
      TENON_CHECK(CheckStruct(value));
      return Of(context).SetOutput(output, *value);
    }));
  };
  host.allocate_temporary = [](const TenonRunContext* context, size_t size, void** address) {
    return Returning(address, [&] { return Of(context).AllocateTemporary(size); });
  };
  host.fault_record = [](const TenonRunContext* context, TenonFault** record, uint32_t* reporter) {
    return ToError(Catching([&] {
      if (record == nullptr || reporter == nullptr) return Misuse("expected room for a result");
      return Of(context).FindFaultRecord(*record, *reporter);
    }));
  };
}

}  // namespace

Status Call::Finish(TenonError* error) noexcept {
  if (error != nullptr) Record(FromError(error));
  return std::move(first_failure_);
}

const TenonHost* HostTable() {
  static const TenonHost table = [] {
    TenonHost host{.struct_size = sizeof(TenonHost)};
    AddServices(host);
    AddGraphFunctions(host);
    AddCompileFunctions(host);
    AddStepFunctions(host);
    return host;
  }();
  return &table;
}

}  // namespace tenon::core
