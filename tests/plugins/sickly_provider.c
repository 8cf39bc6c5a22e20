/* A provider of Neg that takes its name from its file's, and has the fault that the name tells of.
 * So copies of it, such as libtenon_hangs_in_run.so, can fail side by side in different ways. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tenon/plugin.h>
#include <unistd.h>

static const TenonHost* host;
static char name[64];

static int Is(const char* fault) { return strcmp(name, fault) == 0; }

static TenonError* Pass(const char* place) {
  const char* const in = strstr(name, "_in_");
  if (in == NULL || strcmp(in + strlen("_in_"), place) != 0) return NULL;
  printf("process %d is in \033[1m%s\n", (int)getpid(), place);
  if (strstr(name, "crashes") == name) {
    signal(SIGSEGV, SIG_DFL); /* A sanitizer would turn the signal into an exit. */
    raise(SIGSEGV);
  }
  if (strstr(name, "exits") == name) exit(0);
  while (strstr(name, "hangs") == name) pause();
  return host->make_error(TENON_ERROR_FAILED, "it was asked to fail");
}

__attribute__((constructor)) static void Construct(void) {
  Dl_info file;
  if (dladdr(name, &file)) sscanf(strrchr(file.dli_fname, '/'), "/libtenon_%63[^.]", name);
  Pass("constructor");
}

static TenonError* Run(void* state, const TenonRunContext* context) {
  (void)state;
  const TenonValue* x = context->inputs[0];
  int64_t count = 1;
  for (size_t axis = 0; axis < x->rank; ++axis) count *= x->dims[axis];
  float* y = context->outputs[0]->data;
  for (int64_t i = 0; i < count; ++i) y[i] = -((const float*)x->data)[i];
  if (Is("wrong")) y[count - 1] += 1;
  return Pass("run");
}

static TenonError* Prepare(void* state, const TenonPrepareContext* context) {
  host->set_output_shape(context, 0, context->inputs[0]->dims, context->inputs[0]->rank);
  host->set_task(context, &(TenonTask){sizeof(TenonTask), state, Run});
  return NULL;
}

static TenonError* Select(void* state, const TenonGraph* graph, TenonSelection* selection) {
  (void)state;
  for (size_t i = 0; i < graph->node_count; ++i) {
    if (!Is("idle") && strcmp(graph->nodes[i]->op_type, "Neg") == 0) {
      host->take_node(selection, i);
    } else {
      host->refuse_node(selection, i, "it is not in the mood");
    }
  }
  return NULL;
}

static TenonError* Compile(void* state, const TenonGraph* partition, TenonBuilder* builder) {
  const TenonNode* const* node = partition->nodes; /* The tests' models have one. */
  return host->add_step(builder, &(TenonStep){.struct_size = sizeof(TenonStep),
                                              .name = "SicklyNeg",
                                              .node_count = 1,
                                              .nodes = node,
                                              .input_count = 1,
                                              .inputs = &(*node)->inputs[0]->id,
                                              .output_count = 1,
                                              .outputs = &(*node)->outputs[0]->id,
                                              .state = state,
                                              .prepare = Prepare});
}

static TenonError* ListDevices(void* state, void (*add)(void*, const TenonDeviceInfo*),
                               void* list) {
  const TenonDeviceInfo device = {.struct_size = sizeof device, .description = "sickly device"};
  (void)state;
  if (Is("driverless") && dlopen("libnvidia-absent.so.1", RTLD_NOW) == NULL) {
    return host->make_error(TENON_ERROR_UNAVAILABLE, dlerror());
  }
  for (int i = 0; Is("noisy") && i < 50000; ++i) fputs("{noise\n", i % 2 ? stdout : stderr);
  if (!Is("deviceless")) add(list, &device);
  return Pass("list_devices");
}

static TenonError* Create(void* state, const char* const* values, const TenonProvider** provider) {
  static const TenonProvider kProvider = {
      .struct_size = sizeof(TenonProvider), .select = Select, .compile = Compile};
  (void)state;
  if (strcmp(values[0], "0") != 0) return host->make_error(TENON_ERROR_UNAVAILABLE, "no such unit");
  *provider = &kProvider;
  return Pass("create");
}

TenonError* GetExecutionProviderApi(uint32_t abi_version, const TenonHost* given,
                                    const TenonPlugin** plugin) {
  static TenonOption unit = {sizeof(TenonOption), "unit",     TENON_OPTION_INT, "0",
                             "Which one to use",  "device_id"};
  static TenonOption quiet = {sizeof(TenonOption), "quiet", TENON_OPTION_BOOL, "1"};
  static const TenonOption* options[] = {&unit, &quiet};
  static TenonProviderFactory factory = {.struct_size = sizeof(TenonProviderFactory),
                                         .option_count = 2,
                                         .options = options,
                                         .list_devices = ListDevices,
                                         .create = Create};
  static TenonPlugin table = {sizeof(TenonPlugin), TENON_ABI_VERSION, name, "3.1", &factory};
  host = given;
  if (Is("newer_abi")) table.required_abi_version = abi_version + 1;
  if (Is("short_table")) table.struct_size = 12;
  if (Is("null_name")) table.name = NULL;
  if (Is("odd_name")) table.name = "a:b";
  if (Is("other_name")) table.name = "another";
  if (Is("null_operators")) table.operator_count = 1;
  if (Is("short_factory")) factory.struct_size = 8;
  if (Is("null_create")) factory.create = NULL;
  if (Is("null_option")) options[1] = NULL;
  if (Is("nameless_option")) quiet.name = NULL;
  if (Is("odd_option")) quiet.type = 9;
  if (Is("twin_options")) quiet.name = "device_id";
  if (Is("hosts_option")) quiet.name = "fallback";
  if (!Is("no_table")) *plugin = &table;
  return Pass("entry");
}
