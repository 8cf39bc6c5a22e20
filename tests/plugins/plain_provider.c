/* A provider in plain C, straight on the ABI. It runs Neg on float32.
 * The variable PLAIN_FAULT makes it break one of the ABI's rules. */
#include <stdlib.h>
#include <string.h>
#include <tenon/plugin.h>

static const TenonHost* host;

static int HasFault(const char* name) {
  const char* fault = getenv("PLAIN_FAULT");
  return fault != NULL && strcmp(fault, name) == 0;
}

static TenonError* Run(void* state, const TenonRunContext* context) {
  (void)state;
  if (HasFault("run fails")) return host->make_error(TENON_ERROR_FAILED, "it was asked to fail");
  if (HasFault("late output")) {
    const TenonValue* tensor = NULL;
    return host->allocate_output(context, 0, NULL, 0, &tensor);
  }
  const TenonValue* x = context->inputs[0];
  int64_t count = 1;
  for (size_t axis = 0; axis < x->rank; ++axis) count *= x->dims[axis];
  const float* in = x->data;
  float* out = context->outputs[0]->data;
  for (int64_t i = 0; i < count; ++i) out[i] = -in[i];
  return NULL;
}

static TenonError* Prepare(void* state, const TenonPrepareContext* context) {
  static const int64_t kNegative[] = {-3};
  static const int64_t kLong[] = {1000};
  const TenonValue* x = context->inputs[0];
  const TenonTask task = {.struct_size = sizeof(TenonTask), .state = state, .run = Run};
  if (!HasFault("no shape")) host->set_output_shape(context, 0, x->dims, x->rank);
  if (HasFault("negative shape")) host->set_output_shape(context, 0, kNegative, 1);
  if (HasFault("wrong shape")) host->set_output_shape(context, 0, kLong, 1);
  if (HasFault("view past the end")) host->place_output(context, 0, TENON_PLACE_VIEW, 0, 4);
  if (!HasFault("no task")) host->set_task(context, &task);
  return NULL;
}

static TenonError* Select(void* state, const TenonGraph* graph, TenonSelection* selection) {
  (void)state;
  for (size_t i = 0; i < graph->node_count; ++i) {
    const TenonNode* node = graph->nodes[i];
    if (strcmp(node->op_type, "Neg") == 0 && node->inputs[0]->type->element_type == TENON_FLOAT32) {
      host->take_node(selection, i);
    } else {
      host->refuse_node(selection, i, "it only negates floats");
    }
  }
  if (HasFault("takes too much")) host->take_node(selection, graph->node_count);
  return NULL;
}

static TenonError* Compile(void* state, const TenonGraph* partition, TenonBuilder* builder) {
  for (size_t i = 0; i < partition->node_count && !HasFault("no step"); ++i) {
    const TenonNode* const* node = &partition->nodes[i];
    const TenonValueId input = HasFault("unknown input") ? 12345 : (*node)->inputs[0]->id;
    const TenonValueId output = HasFault("fills its input") ? input : (*node)->outputs[0]->id;
    const TenonStep step = {.struct_size = HasFault("small struct") ? 8 : sizeof(TenonStep),
                            .name = "PlainNeg",
                            .node_count = 1,
                            .nodes = node,
                            .input_count = 1,
                            .inputs = &input,
                            .output_count = 1,
                            .outputs = &output,
                            .state = state,
                            .prepare = Prepare};
    TenonError* error = host->add_step(builder, &step);
    if (error != NULL) return error;
  }
  return NULL;
}

static TenonError* CheckDriver(void) {
  return HasFault("no driver") ? host->make_error(TENON_ERROR_UNAVAILABLE, "no driver") : NULL;
}

static TenonError* ListDevices(void* state, void (*add)(void*, const TenonDeviceInfo*),
                               void* list) {
  const TenonDeviceInfo device = {.struct_size = sizeof device, .description = "plain device"};
  (void)state;
  TenonError* error = CheckDriver();
  if (error == NULL) add(list, &device);
  return error;
}

static TenonError* Create(void* state, const char* const* values, const TenonProvider** provider) {
  static const TenonProvider kProvider = {
      .struct_size = sizeof(TenonProvider), .select = Select, .compile = Compile};
  (void)state;
  (void)values;
  *provider = &kProvider;
  return CheckDriver();
}

TenonError* GetExecutionProviderApi(uint32_t abi_version, const TenonHost* given,
                                    const TenonPlugin** plugin) {
  static const TenonProviderFactory kFactory = {
      .struct_size = sizeof(TenonProviderFactory), .list_devices = ListDevices, .create = Create};
  static TenonPlugin table = {sizeof(TenonPlugin), TENON_ABI_VERSION, "plain", "2.5", &kFactory};
  host = given;
  if (HasFault("newer abi")) table.required_abi_version = abi_version + 1;
  if (!HasFault("no table")) *plugin = &table;
  return NULL;
}
