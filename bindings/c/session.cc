// Making a session.
#include <algorithm>

#include "api.h"
#include "custom_ops/library.h"

namespace tenon::capi {
namespace {

// `model` has the path or the bytes.
Status Create(const OrtEnv& env, const core::ModelSource& model, const OrtSessionOptions* given,
              const OrtPrepackedWeightsContainer* container, OrtSession*& out) {
  out = nullptr;
  const OrtSessionOptions defaults;
  const OrtSessionOptions& options = given != nullptr ? *given : defaults;
  const core::LogScope scope(options.log);
  const auto start = core::Profiler::Time::clock::now();
  core::ModelSource source = options.source;
  source.path = model.path;
  source.bytes = model.bytes;
  source.external_data_folder = ExternalDataFolder(options);
  TENON_TRY(core::SessionOptions resolved, ResolveOptions(env, options));
  if (container != nullptr) resolved.execution.weights = container->store;
  TENON_TRY(const std::shared_ptr<const TenonPlugin> library, MakeCustomLibrary(options));
  if (library != nullptr) resolved.libraries.push_back(library.get());

  const auto session = std::make_shared<OrtSession>();
  session->log = options.log;
  TENON_TRY(session->core, core::Session::Create(source, resolved));
  session->has_sparse_outputs = std::ranges::any_of(
      session->core->info().outputs, [](const auto& output) { return output.type.is_sparse; });
  if (const core::ThreadPool& pool = *resolved.execution.pool;
      options.uses_global_threads || options.threading.within_steps.count != 1) {
    session->async_runs.emplace(pool.thread_count(), pool.starter());
  }
  const std::string name = source.bytes ? "a model in memory" : source.path;
  StartProfiling(*session, options, name, start);
  LogSession(*session->core, name);
  session->self = session;
  out = session.get();
  return {};
}

}  // namespace

core::ModelSource SourceInMemory(const void* bytes, size_t size, std::string external_data_folder) {
  return {.bytes = std::span(static_cast<const std::byte*>(bytes), size),
          .external_data_folder = std::move(external_data_folder)};
}

Status CreateSession(const OrtEnv* env, const char* path, const OrtSessionOptions* options,
                     OrtSession** out) {
  TENON_REQUIRE(env, path, out);
  return Create(*env, {.path = path}, options, nullptr, *out);
}

Status CreateSessionFromArray(const OrtEnv* env, const void* bytes, size_t size,
                              const OrtSessionOptions* options, OrtSession** out) {
  TENON_REQUIRE(env, out);
  TENON_REQUIRE_ARRAY(bytes, size);
  return Create(*env, SourceInMemory(bytes, size, ""), options, nullptr, *out);
}

Status CreateSessionWithPrepackedWeightsContainer(const OrtEnv* env, const char* path,
                                                  const OrtSessionOptions* options,
                                                  OrtPrepackedWeightsContainer* container,
                                                  OrtSession** out) {
  TENON_REQUIRE(env, path, out);
  return Create(*env, {.path = path}, options, container, *out);
}

Status CreateSessionFromArrayWithPrepackedWeightsContainer(const OrtEnv* env, const void* bytes,
                                                           size_t size,
                                                           const OrtSessionOptions* options,
                                                           OrtPrepackedWeightsContainer* container,
                                                           OrtSession** out) {
  TENON_REQUIRE(env, out);
  TENON_REQUIRE_ARRAY(bytes, size);
  return Create(*env, SourceInMemory(bytes, size, ""), options, container, *out);
}

// Called from the callback of a run, it leaves the session to the runs that remain.
void ReleaseSession(OrtSession* session) noexcept {
  if (session == nullptr) return;
  if (session->async_runs) session->async_runs->AwaitJobs();
  const std::shared_ptr<OrtSession> share = std::move(session->self);
}

}  // namespace tenon::capi
