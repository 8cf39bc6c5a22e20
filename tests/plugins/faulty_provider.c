/* For the tests of `tenon check-provider`. It runs Neg and Add on float32 of one shape, and is
 * right unless its option "fault" names a way to be wrong. The table is made before any option is
 * read, so its faults come from the variable FAULTY_TABLE. */
#define _DEFAULT_SOURCE
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <tenon/plugin.h>
#include <unistd.h>

enum { kMostElements = 256 };

/* The tests' models have one node of each kind at most, so a session holds its steps' state. */
typedef struct Session {
  TenonProvider table;
  char fault[32];
  int is_optimized;
  int has_constant;
  const float* constant;
  /* Only faults use the rest. */
  int is_broken;
  int run_count;
  size_t first_count;
  const float* first_input;
  float* first_output;
  float scratch[kMostElements];
} Session;

static const TenonHost* host;
static atomic_int live_sessions;
static atomic_int compilations;
static int is_torn_down;
static _Thread_local int has_context;

/* Not static, for the build that exports it. */
void* volatile faulty_leak;

static int Has(const Session* session, const char* fault) {
  return strcmp(session->fault, fault) == 0;
}

static int TableHas(const char* fault) {
  const char* chosen = getenv("FAULTY_TABLE");
  return chosen != NULL && strcmp(chosen, fault) == 0;
}

static TenonError* Error(const char* message) {
  return host->make_error(TENON_ERROR_FAILED, message);
}

static size_t CountOf(const TenonValue* tensor) {
  size_t count = 1;
  for (size_t axis = 0; axis < tensor->rank; ++axis) count *= (size_t)tensor->dims[axis];
  return count;
}

static size_t Least(size_t a, size_t b) { return a < b ? a : b; }

/* Faults that would damage an ordinary run show only in a buffer that the check has filled. */
static int IsFilledByTheCheck(const void* output) { return memcmp(output, "ZZZZ", 4) == 0; }

static const float* InputAsMisread(Session* session, const float* x, size_t count) {
  if (Has(session, "aligned-loads")) return (const float*)((const char*)x - (uintptr_t)x % 16);
  if (Has(session, "shared-scratch")) {
    memcpy(session->scratch, x, count * sizeof *x);
    usleep(2000);
    return session->scratch;
  }
  if (!Has(session, "keeps-address") && !Has(session, "keeps-values")) return x;
  if (session->first_input == NULL) {
    session->first_input = x;
    memcpy(session->scratch, x, count * sizeof *x);
  }
  if (Has(session, "keeps-address")) return session->first_input;
  return x == session->first_input ? session->scratch : x;
}

static TenonError* Negate(void* state, const TenonRunContext* context) {
  Session* session = state;
  size_t count = CountOf(context->inputs[0]);
  float* y = context->outputs[0]->data;
  if (count == 0) return NULL;
  if (Has(session, "thread-context") && !has_context) return Error("this thread has no context");
  if (Has(session, "shared-teardown") && is_torn_down) return Error("the library was shut down");
  if (Has(session, "keeps-shape")) count = Least(count, session->first_count);
  if (Has(session, "short-write") && IsFilledByTheCheck(y)) --count;
  if (Has(session, "long-write") && IsFilledByTheCheck(y)) y[count] = 0;

  const float* x = InputAsMisread(session, context->inputs[0]->data, count);
  for (size_t i = 0; i < count; ++i) y[i] = -x[i];

  if (Has(session, "writes-input")) *(float*)context->inputs[0]->data = 0;
  if (Has(session, "varies") && ++session->run_count > 1) y[0] *= 1.0000002f;
  if (Has(session, "leaks-in-run")) faulty_leak = malloc(32);
  if (Has(session, "keeps-output") && session->first_output == NULL) session->first_output = y;
  return NULL;
}

static TenonError* Add(void* state, const TenonRunContext* context) {
  const Session* session = state;
  if (Has(session, "fails") || session->is_broken) return Error("it was \x1b[31masked to fail");
  if (Has(session, "crashes") && write(STDERR_FILENO, "last words\n", 11) > 0) abort();
  if (Has(session, "exits")) _exit(0);
  while (Has(session, "hangs")) pause();

  const size_t count = Least(CountOf(context->inputs[0]), CountOf(context->inputs[1]));
  const float* a = context->inputs[0]->data;
  const float* b = session->constant != NULL ? session->constant : context->inputs[1]->data;
  float* sum = context->outputs[0]->data;
  const int subtracts = Has(session, "wrong") ||
                        (Has(session, "wrong-if-optimized") && session->is_optimized) ||
                        (Has(session, "wrong-if-constant") && session->has_constant);
  for (size_t i = 0; i < count; ++i) sum[i] = subtracts ? a[i] - b[i] : a[i] + b[i];
  return NULL;
}

static TenonError* Prepare(void* state, const TenonPrepareContext* context) {
  Session* session = state;
  const TenonValue* x = context->inputs[0];
  const TenonValue* last = context->inputs[context->input_count - 1];
  if (memcmp(x->dims, last->dims, x->rank * sizeof *x->dims) != 0 && !Has(session, "any-shape")) {
    if (Has(session, "stays-broken")) session->is_broken = 1;
    return Error("the shapes differ");
  }
  if (Has(session, "no-empty") && CountOf(x) == 0) return Error("a grid cannot be empty");
  if (Has(session, "keeps-shape") && session->first_count == 0) session->first_count = CountOf(x);
  const TenonTask task = {sizeof task, state, context->input_count == 1 ? Negate : Add};
  host->set_output_shape(context, 0, x->dims, x->rank);
  host->set_task(context, &task);
  return NULL;
}

static int IsConstant(const TenonValueInfo* value) {
  return (value->flags & TENON_VALUE_CONSTANT) != 0;
}

/* NULL for a node that it takes. */
static const char* Refusal(const Session* session, const TenonNode* node) {
  const int is_add = strcmp(node->op_type, "Add") == 0;
  if (!is_add && strcmp(node->op_type, "Neg") != 0) return "it only adds and negates";
  const TenonType* type = node->inputs[0]->type;
  if (type->element_type != TENON_FLOAT32) return "it needs float32";
  if (is_add && node->inputs[1]->type->rank != type->rank) return "it cannot broadcast";
  if (is_add && Has(session, "needs-constant") && !IsConstant(node->inputs[1])) {
    return "it needs a constant";
  }
  return NULL;
}

static TenonError* Select(void* state, const TenonGraph* graph, TenonSelection* selection) {
  for (size_t i = 0; i < graph->node_count; ++i) {
    const char* reason = Refusal(state, graph->nodes[i]);
    if (reason == NULL) {
      host->take_node(selection, i);
    } else {
      host->refuse_node(selection, i, reason);
    }
  }
  return NULL;
}

static TenonError* CompileNode(Session* session, const TenonNode* const* node,
                               TenonBuilder* builder) {
  const size_t count = (*node)->input_count;
  TenonValueId inputs[] = {(*node)->inputs[0]->id, (*node)->inputs[count - 1]->id};
  if (count == 2 && Has(session, "cannot-compile")) {
    return host->make_error(TENON_ERROR_NOT_IMPLEMENTED, "it should have refused");
  }
  session->has_constant = IsConstant((*node)->inputs[count - 1]);
  if (session->has_constant && Has(session, "keeps-graph")) {
    const TenonValue* tensor = NULL;
    TenonError* error = host->read_constant(builder, inputs[1], &tensor);
    if (error != NULL) return error;
    session->constant = tensor->data;
    inputs[1] = inputs[0]; /* So that the host lets go of it. */
  }
  const TenonStep step = {.struct_size = sizeof step,
                          .name = (*node)->op_type,
                          .node_count = 1,
                          .nodes = node,
                          .input_count = count,
                          .inputs = inputs,
                          .output_count = 1,
                          .outputs = &(*node)->outputs[0]->id,
                          .state = session,
                          .prepare = Prepare};
  return host->add_step(builder, &step);
}

static TenonError* Compile(void* state, const TenonGraph* partition, TenonBuilder* builder) {
  Session* session = state;
  session->is_optimized = builder->optimize;
  if (Has(session, "one-compiler")) {
    if (++compilations > 1) return Error("the compiler is in use");
    usleep(100000);
    --compilations;
  }
  TenonError* error = NULL;
  for (size_t i = 0; i < partition->node_count && error == NULL; ++i) {
    error = CompileNode(session, &partition->nodes[i], builder);
  }
  return error;
}

static void Release(void* state) {
  Session* session = state;
  if (--live_sessions > 0 && session->first_output != NULL) *session->first_output = 0;
  if (Has(session, "shared-teardown")) is_torn_down = 1;
  if (!Has(session, "leaks-session")) free(session);
}

/* A device that is the host in all but name. */

static TenonError* Allocate(void* state, size_t size, void** address) {
  (void)state;
  return posix_memalign(address, TENON_ALIGNMENT, size) == 0 ? NULL : Error("out of memory");
}

static void Free(void* state, void* address) {
  (void)state;
  free(address);
}

static TenonError* CreateStream(void* state, void** stream) { return Allocate(state, 1, stream); }

static TenonError* Copy(void* state, void* stream, TenonCopyDirection direction, void* destination,
                        const void* source, size_t size) {
  (void)state;
  (void)stream;
  if (direction != TENON_COPY_ON_DEVICE || !TableHas("no-device-copy")) {
    memcpy(destination, source, size);
  }
  return NULL;
}

static TenonError* Synchronize(void* state, void* stream) {
  (void)state;
  (void)stream;
  return NULL;
}

static TenonError* Create(void* state, const char* const* values, const TenonProvider** provider) {
  static const TenonDevice kDevice = {.struct_size = sizeof kDevice,
                                      .memory_name = "faulty",
                                      .allocate = Allocate,
                                      .free = Free,
                                      .create_stream = CreateStream,
                                      .release_stream = Free,
                                      .copy = Copy,
                                      .synchronize = Synchronize};
  (void)state;
  if (strcmp(values[0], "trusts-options") == 0 && values[2][0] == '-') abort();
  Session* session = calloc(1, sizeof *session);
  if (session == NULL) return Error("out of memory");
  strncpy(session->fault, values[0], sizeof session->fault - 1);
  const TenonDevice* device = values[1][0] == '1' ? &kDevice : NULL;
  session->table =
      (TenonProvider){sizeof(TenonProvider), session, device, Select, Compile, Release};
  ++live_sessions;
  has_context = 1;
  if (Has(session, "shared-teardown")) is_torn_down = 0;
  *provider = &session->table;
  return NULL;
}

static TenonError* ListDevices(void* state, void (*add)(void*, const TenonDeviceInfo*),
                               void* list) {
  const TenonDeviceInfo device = {.struct_size = sizeof device,
                                  .description = TableHas("odd-device") ? "\xff" : "faulty device"};
  (void)state;
  if (!TableHas("no-device")) add(list, &device);
  return NULL;
}

static TenonError* ListOperators(void* state, void (*add)(void*, const TenonOperatorSupport*),
                                 void* list) {
  (void)state;
  add(list, &(TenonOperatorSupport){sizeof(TenonOperatorSupport), "", "Neg", !TableHas("opset-0")});
  return NULL;
}

TenonError* GetExecutionProviderApi(uint32_t abi_version, const TenonHost* given,
                                    const TenonPlugin** plugin) {
  static TenonOption options[] = {
      {sizeof(TenonOption), "fault", TENON_OPTION_TEXT, "none", "How to be wrong"},
      {sizeof(TenonOption), "device", TENON_OPTION_BOOL, "0", "Whether to have a device"},
      {sizeof(TenonOption), "level", TENON_OPTION_INT, "0", "Has no effect"}};
  static const TenonOption* const kOptions[] = {&options[0], &options[1], &options[2]};
  static const TenonProviderFactory kFactory = {.struct_size = sizeof kFactory,
                                                .option_count = 3,
                                                .options = kOptions,
                                                .list_devices = ListDevices,
                                                .create = Create,
                                                .list_operators = ListOperators};
  static TenonPlugin table = {sizeof table, TENON_ABI_VERSION, "faulty", "1.0", &kFactory};
  (void)abi_version;
  host = given;
  if (TableHas("crashes")) abort();
  if (TableHas("no-version")) table.version = "";
  if (TableHas("no-help")) options[2].help = NULL;
  if (TableHas("odd-name")) options[2].name = "a=b";
  *plugin = &table;
  return NULL;
}
