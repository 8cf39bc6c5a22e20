/* Tenon's C API: ONNX Runtime's interface, and a table of additions.
 *
 * A program that prefers ONNX Runtime's own header includes that one first.
 *
 * Versions. Every struct here is written by the library, starts with its size, and only grows at
 * its end; so lists of structs are lists of pointers. A program that may meet an older library asks
 * TENON_HAS_MEMBER before it uses a member that is newer than release 0.1. Enumerations may gain
 * members.
 *
 * Ownership. A struct that a function gives out is a snapshot that belongs to the caller. It and
 * all that it points to stay valid until it is passed to its Release function, which accepts NULL.
 * Text in it is never NULL. Any thread may call any function.
 */
#ifndef TENON_TENON_H_
#define TENON_TENON_H_

#ifndef ORT_API_VERSION
#include <tenon/ort_api.h>
#endif

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TENON_HAS_MEMBER(type, pointer, member) ((pointer)->struct_size > offsetof(type, member))

/* ONNX (TensorProto.DataType) and ONNX Runtime order three element types differently. */
static inline ONNXTensorElementDataType TenonElementTypeFromOnnx(int32_t number) {
  return (ONNXTensorElementDataType)(number == 24                   ? 26
                                     : number == 25 || number == 26 ? number - 1
                                                                    : number);
}
static inline int32_t TenonElementTypeToOnnx(ONNXTensorElementDataType type) {
  const int32_t number = (int32_t)type;
  return number == 26 ? 24 : number == 24 || number == 25 ? number + 1 : number;
}

typedef struct TenonTextList {
  size_t struct_size;
  size_t count;
  const char* const* items;
} TenonTextList;

/* ---- Plugins --------------------------------------------------------------------------------- */

/* An operator that a plugin can run. It may still refuse a node, for an attribute's value, say. */
typedef struct TenonOperatorReport {
  size_t struct_size;
  const char* domain; /* "" is ONNX's default domain. */
  const char* op_type;
  int32_t since_version; /* Of the oldest form that it takes. */
  /* Bit n is set if the first input may hold ONNX's element type n, where the operator allows that.
   * Zero if the plugin does not say. */
  uint64_t element_types;
} TenonOperatorReport;

typedef struct TenonOperatorList {
  size_t struct_size;
  size_t count;
  const TenonOperatorReport* const* items;
} TenonOperatorList;

/* An option of a provider's own. The host adds "fallback", "exclude_ops" and "exclude_nodes". */
typedef struct TenonOptionReport {
  size_t struct_size;
  const char* name;
  const char* alias; /* Another name for it, or empty. */
  const char* type;  /* "text", "int" or "bool". */
  const char* default_value;
  const char* help;
} TenonOptionReport;

typedef struct TenonOptionList {
  size_t struct_size;
  size_t count;
  const TenonOptionReport* const* items;
} TenonOptionList;

/* A plugin as found, whether or not it works here. */
typedef struct TenonPluginReport {
  size_t struct_size;
  const char* name;
  const char* kind; /* "provider" or "operators". */
  const char* version;
  const char* path;   /* Empty for a plugin that has no file. */
  int available;      /* Nonzero if it can be used here. */
  const char* reason; /* Why it is not available. */
  const TenonTextList* devices;
  const TenonOperatorList* operators; /* Sorted by domain and name. */
  const TenonOptionList* options;
} TenonPluginReport;

typedef struct TenonPluginList {
  size_t struct_size;
  size_t count;
  const TenonPluginReport* const* items;
} TenonPluginList;

/* A plugin as its file's name, or else its registration, describes it. */
typedef struct TenonPluginFile {
  size_t struct_size;
  const char* name;
  const char* kind;
  const char* path;
  int shadowed; /* Nonzero if it is never used, because an earlier one has its kind and name. */
} TenonPluginFile;

typedef struct TenonPluginFileList {
  size_t struct_size;
  size_t count;
  const TenonPluginFile* const* items;
} TenonPluginFileList;

/* ---- Models ---------------------------------------------------------------------------------- */

/* An input or output, as the model declares it. */
typedef struct TenonDeclaredValue {
  size_t struct_size;
  const char* name;
  const OrtTypeInfo* type;
  const char* type_text; /* For people, such as "float32[batch, 3, ?]". */
} TenonDeclaredValue;

typedef struct TenonDeclaredValueList {
  size_t struct_size;
  size_t count;
  const TenonDeclaredValue* const* items;
} TenonDeclaredValueList;

/* A number for each name, sorted by name. */
typedef struct TenonNumberMap {
  size_t struct_size;
  size_t count;
  const char* const* keys;
  const int64_t* values;
} TenonNumberMap;

/* What a model says about itself, before any optimisation. */
typedef struct TenonModelInfo {
  size_t struct_size;
  const TenonDeclaredValueList* inputs;
  const TenonDeclaredValueList* overridable_inputs; /* Those that have a default. */
  const TenonDeclaredValueList* outputs;
  int64_t ir_version;
  const TenonNumberMap* opsets; /* By domain; "" is the default one. */
  const char* producer_name;
  const char* producer_version;
  const char* domain;
  int64_t model_version;
  const char* description;
  const char* graph_name;
  const char* graph_description;
  const TenonTextList* metadata_keys;   /* Sorted. */
  const TenonTextList* metadata_values; /* In the order of their keys. */
  const TenonNumberMap* node_counts;    /* By "Conv" or "com.example.Op", subgraphs included. */
  int64_t weight_count;                 /* Elements in initialisers and Constant nodes. */
  int64_t weight_bytes;
  const TenonTextList* external_files; /* Those that it reads, as it names them. Sorted. */
} TenonModelInfo;

/* ---- Sessions -------------------------------------------------------------------------------- */

/* A value of a graph. A body reads the values around it by their own names. */
typedef struct TenonValueReport {
  size_t struct_size;
  const char* name;      /* Empty where an optional input or output is left out. */
  const char* type_text; /* For people, such as "float32[?, 3]". */
  int is_constant;
} TenonValueReport;

typedef struct TenonValueReportList {
  size_t struct_size;
  size_t count;
  const TenonValueReport* const* items;
} TenonValueReportList;

typedef struct TenonIndexList {
  size_t struct_size;
  size_t count;
  const size_t* items;
} TenonIndexList;

/* What became of a node. */
typedef struct TenonNodeReport {
  size_t struct_size;
  const char* name; /* Models may give two nodes one name. */
  const char* domain;
  const char* op_type;
  /* These three remain in the graph:
   *   "provider"  `provider` took it;
   *   "control"   If, Loop, Scan or SequenceMap, which the core runs;
   *   "shape"     its result follows from the shapes of `inputs`, and the core works it out.
   * Of the others, only the three fields above are set:
   *   "absorbed"  a part of the arithmetic behind a "shape" node;
   *   "folded"    computed once, while the model loaded;
   *   "merged"    it repeated its input or another node;
   *   "expanded"  replaced by the nodes of its function or of the branch that it always takes;
   *   "unused"    no output depends on it. */
  const char* fate;
  const char* provider;
  const char* library;           /* The operator library whose kernel runs it, if any. */
  const TenonTextList* refusers; /* The providers that did not take it, in order of preference. */
  const TenonTextList* reasons;  /* One for each of those. */
  int64_t parent;                /* The index of the node whose body holds it, or -1. */
  const char* body;              /* That body's attribute, such as "then_branch". */
  const TenonValueReportList* inputs; /* Followed by what its bodies read from outside. */
  const TenonValueReportList* outputs;
  const TenonIndexList* steps; /* The steps that stand for it: none if it needs no work. */
} TenonNodeReport;

typedef struct TenonNodeList {
  size_t struct_size;
  size_t count;
  const TenonNodeReport* const* items;
} TenonNodeList;

/* One unit of a session's work. Names are for people, and may change between releases. */
typedef struct TenonStepInfo {
  size_t struct_size;
  const char* name;           /* What it computes, such as "Conv+Relu". */
  const char* provider;       /* Empty unless its kind is "provider". */
  const TenonTextList* nodes; /* The names of the model's nodes that it stands for. */
  const char* kind;           /* "provider", "control" or "shape", as for a node, or "copy". */
  int64_t parent;             /* The index of the step whose body holds it, or -1. */
  const char* body;
  /* The graph's values that it reads and fills, without constants and a provider's private values.
   * A copy has the copied value in both. */
  const TenonTextList* inputs;
  const TenonTextList* outputs;
  /* For a copy: "host", or a device such as "cuda:0". The copies of a session's own inputs and
   * outputs are those that tensors in host memory need. */
  const char* from_memory;
  const char* to_memory;
} TenonStepInfo;

typedef struct TenonStepList {
  size_t struct_size;
  size_t count;
  const TenonStepInfo* const* items;
} TenonStepList;

/* ---- The table ------------------------------------------------------------------------------- */

typedef struct TenonApi {
  size_t struct_size;
  /* Tenon's release, such as "0.1.0". */
  const char* (*GetVersion)(void);

  /* Opens a plugin's file now. It wins over any plugin of its name in the folders. */
  OrtStatus* (*RegisterPluginFile)(const char* path);
  /* Adds a folder to search, after those in TENON_PLUGIN_PATH and before the library's own. */
  OrtStatus* (*AddPluginFolder)(const char* folder);
  /* The folders that are searched, in order. */
  OrtStatus* (*GetPluginFolders)(TenonTextList** out);
  /* Opens every plugin and asks it for its operators and devices. */
  OrtStatus* (*GetPlugins)(TenonPluginList** out);

  /* These read a model without compiling it, so they need no plugin. `external_data_folder` is
   * NULL for a model that has no external data. */
  OrtStatus* (*InspectModel)(const char* path, TenonModelInfo** out);
  OrtStatus* (*InspectModelFromArray)(const void* bytes, size_t size,
                                      const char* external_data_folder, TenonModelInfo** out);

  /* Appends providers written as in TENON_PROVIDERS: "name:key=value:key=value,name". */
  OrtStatus* (*SessionOptionsAppendProviders)(OrtSessionOptions* options, const char* list);
  /* Makes a value of the model's main graph an output, after the model's own. It is then neither
   * fused away nor hidden in a partition. A name that is an output already changes nothing. */
  OrtStatus* (*SessionOptionsAddOutput)(OrtSessionOptions* options, const char* name);
  /* The nodes that read this value of the main graph read `tensor` instead, so that a part of a
   * model can be run on chosen inputs. As an output, the value stays what its node computes.
   * `tensor` is in host memory, and is copied. */
  OrtStatus* (*SessionOptionsReplaceValue)(OrtSessionOptions* options, const char* name,
                                           const OrtValue* tensor);

  OrtStatus* (*SessionGetModelInfo)(const OrtSession* session, TenonModelInfo** out);
  /* Tenon's names for them, such as "cpu", in order of preference. */
  OrtStatus* (*SessionGetProviders)(const OrtSession* session, TenonTextList** out);
  /* The threads that compute in a run, the caller's included. */
  OrtStatus* (*SessionGetThreadCount)(const OrtSession* session, size_t* out);
  /* In the order of a run. The steps of a body follow the step that holds it. */
  OrtStatus* (*SessionGetSteps)(const OrtSession* session, TenonStepList** out);
  /* Each graph's nodes in an order in which they can run, each body's after those of the graph
   * around it, and last the nodes that were taken out. */
  OrtStatus* (*SessionExplain)(const OrtSession* session, TenonNodeList** out);
  /* As OrtApi's Run, and sets step_nanoseconds[i] to the time of step i, or to 0 if that step did
   * not run. A step of a body gets the sum over its runs, which its parent's time includes.
   * `step_count` is the count from SessionGetSteps. */
  OrtStatus* (*RunTimed)(OrtSession* session, const OrtRunOptions* options,
                         const char* const* input_names, const OrtValue* const* inputs,
                         size_t input_count, const char* const* output_names, size_t output_count,
                         OrtValue** outputs, int64_t* step_nanoseconds, size_t step_count);

  /* For what the functions above gave out, and not for a list inside another struct. */
  void (*ReleaseTextList)(TenonTextList* list);
  void (*ReleasePluginList)(TenonPluginList* list);
  void (*ReleaseModelInfo)(TenonModelInfo* info);
  void (*ReleaseStepList)(TenonStepList* list);
  void (*ReleaseNodeList)(TenonNodeList* list);

  /* Every plugin, in order of precedence. Opens none. */
  OrtStatus* (*GetPluginFiles)(TenonPluginFileList** out);
  /* As GetPlugins, for one file, which need not be among those and is not registered. A file that
   * cannot be used is no error: the report has the reason. */
  OrtStatus* (*GetPlugin)(const char* path, TenonPluginReport** out);
  void (*ReleasePluginFileList)(TenonPluginFileList* list);
  void (*ReleasePluginReport)(TenonPluginReport* report);

  /* A run with these options calls `check` now and then, on its caller's thread and at most ten
   * times a second. If that returns nonzero, the run fails as if it were terminated. NULL is none.
   */
  OrtStatus* (*RunOptionsSetInterruptCheck)(OrtRunOptions* options, int (*check)(void* state),
                                            void* state);
  /* As OrtApi's CreateAllocator, with no session: it opens the device if nothing holds it open. */
  OrtStatus* (*CreateMemoryAllocator)(const OrtMemoryInfo* memory, OrtAllocator** out);
  /* For a custom operator that takes any attributes. They belong to `info`. NULL past the last. */
  OrtStatus* (*KernelInfoGetAttributeAt)(const OrtKernelInfo* info, size_t index,
                                         const OrtOpAttr** out);
} TenonApi;

/* Never NULL. The table lives as long as the process. */
__attribute__((visibility("default"))) const TenonApi* TenonGetApi(void);

#ifdef __cplusplus
}
#endif

#endif /* TENON_TENON_H_ */
